#include "plugin/pipeline/input/selection/copies.hpp"

#include <algorithm>
#include <map>
#include <numeric>
#include <optional>
#include <tuple>

#include "recfourier/core/parallel.hpp"
#include "recfourier/io/stack_reader.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

/// Nothing for a constant image, which is like any other.
std::optional<std::uint64_t> digest_of(const ProjectionSet& set, const io::StackReader& reader, io::ImageRef image) {
  const io::Stack& stack = set.stacks[image.stack];
  const std::size_t pixel_bytes = bytes_per_pixel(stack.format.type);
  std::string bytes(pixel_bytes * stack.box_px * stack.box_px, 0);
  reader.read({&image, 1}, reinterpret_cast<std::byte*>(bytes.data()));
  if (bytes.substr(pixel_bytes) == bytes.substr(0, bytes.size() - pixel_bytes)) return std::nullopt;
  return std::hash<std::string>{}(bytes);
}

/// Stacks of one size whose first and last images agree are one stack.
void merge_stacks(const ProjectionSet& set, const io::StackReader& reader, int threads,
                  std::vector<io::ImageRef>& images) {
  std::map<std::pair<std::uint32_t, int>, std::vector<std::uint32_t>> by_size;
  for (std::uint32_t i = 0; i < set.stacks.size(); ++i) {
    // Files of one image each would all have to be read.
    if (set.stacks[i].count > 1) by_size[{set.stacks[i].count, set.stacks[i].box_px}].push_back(i);
  }
  std::vector<std::uint32_t> candidates;
  for (const auto& [size, stacks] : by_size) {
    if (stacks.size() > 1) candidates.insert(candidates.end(), stacks.begin(), stacks.end());
  }
  std::vector<std::optional<std::uint64_t>> firsts(candidates.size());
  parallel_for(candidates.size(), threads, [&](std::size_t i, int /*worker*/) {
    firsts[i] = digest_of(set, reader, {candidates[i], 0});
  });

  std::vector<std::uint32_t> original(set.stacks.size());
  std::iota(original.begin(), original.end(), 0);
  std::map<std::pair<std::uint32_t, std::uint64_t>, std::uint32_t> known;
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    if (!firsts[i]) continue;
    const std::uint32_t count = set.stacks[candidates[i]].count;
    const auto [earlier, is_new] = known.try_emplace({count, *firsts[i]}, candidates[i]);
    if (!is_new &&
        digest_of(set, reader, {earlier->second, count - 1}) == digest_of(set, reader, {candidates[i], count - 1})) {
      original[candidates[i]] = earlier->second;
    }
  }
  for (io::ImageRef& image : images) image.stack = original[image.stack];
}

/// Rows of one pose in two files are one image, if a sample of such pairs has the same pixels. That finds the copies
/// in a stack that was cut or put in another order.
void merge_rows(const ProjectionSet& set, std::span<const Particle> particles, const io::StackReader& reader,
                std::vector<io::ImageRef>& images) {
  std::vector<std::tuple<float, float, float, io::ImageRef, std::uint32_t>> poses;
  poses.reserve(particles.size());
  for (const Particle& p : particles)
    poses.emplace_back(p.angles.rot_deg, p.angles.tilt_deg, p.angles.psi_deg, images[p.id], p.id);
  std::ranges::sort(poses);
  std::vector<std::pair<std::uint32_t, std::uint32_t>> pairs;
  for (std::size_t i = 1; i < poses.size(); ++i) {
    const auto& [rot, tilt, psi, image, id] = poses[i];
    const auto& [other_rot, other_tilt, other_psi, other_image, other_id] = poses[i - 1];
    if (rot == other_rot && tilt == other_tilt && psi == other_psi && image.stack != other_image.stack)
      pairs.emplace_back(other_id, id);
  }
  constexpr std::size_t kSampledPairs = 16;
  const std::size_t sampled = std::min(pairs.size(), kSampledPairs);
  std::size_t same = 0;
  for (std::size_t i = 0; i < sampled; ++i) {
    const auto [a, b] = pairs[i * pairs.size() / sampled];
    const std::optional<std::uint64_t> digest = digest_of(set, reader, images[a]);
    if (digest && digest == digest_of(set, reader, images[b])) ++same;
  }
  // Two images that are wrongly taken for one merely share a half.
  if (same == 0) return;
  for (const auto& [a, b] : pairs) images[b] = images[a];
}

}  // namespace

std::vector<io::ImageRef> without_copies(const ProjectionSet& set, std::span<const Particle> particles, int threads) {
  std::vector<io::ImageRef> images = set.images;
  if (set.stacks.size() < 2) return images;
  const io::StackReader reader(set.stacks);
  merge_stacks(set, reader, threads, images);
  merge_rows(set, particles, reader, images);
  return images;
}

}  // namespace recfourier
