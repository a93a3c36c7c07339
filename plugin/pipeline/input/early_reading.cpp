#include "plugin/pipeline/input/early_reading.hpp"

#include <algorithm>
#include <exception>
#include <utility>
#include <vector>

#include "recfourier/io/stack_reader.hpp"

namespace recfourier {
namespace {

/// What a quick disk gives while the trial reads its sample and a GPU starts.
constexpr std::size_t kEarlyBytes = std::size_t{1} << 30U;

void read_first(const std::stop_token& stop, std::span<const io::Stack> stacks, std::vector<io::ImageRef> images) {
  const std::size_t count = std::min(images.size(), kEarlyBytes / stacks[images.front().stack].image_bytes());
  std::ranges::partial_sort(images, images.begin() + static_cast<std::ptrdiff_t>(count));
  const io::StackReader reader(stacks, 1);
  for (std::size_t i = 0; i < count && !stop.stop_requested(); ++i) reader.read_ahead({&images[i], 1});
}

}  // namespace

std::jthread start_early_reading(const metadata::ProjectionSet& set, const Selection& selection) {
  if (set.tilts.series > 0 || selection.particles.empty()) return {};
  std::vector<io::ImageRef> images;
  images.reserve(selection.particles.size());
  for (const Particle& particle : selection.particles) images.push_back(set.images[particle.id]);
  return std::jthread([stacks = set.stacks, images = std::move(images)](const std::stop_token& stop) mutable {
    try {
      read_first(stop, stacks, std::move(images));
    } catch (const std::exception&) {
      return;
    }
  });
}

}  // namespace recfourier
