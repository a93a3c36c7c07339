#include "plugin/project/projected_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <boost/random/normal_distribution.hpp>
#include <filesystem>
#include <limits>
#include <map>
#include <random>

#include "recfourier/io/stack_writer.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/metadata/table_writer.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

/// The set as the new images have it: in new stacks, and with only what was applied to them.
ProjectionSet projected_set(const ProjectOptions& options, const ProjectionSet& given, const Plan& plan) {
  ProjectionSet set;
  set.particles = given.particles;
  set.rows = given.rows;
  set.optics = given.optics;
  set.has_ctf = plan.settings().ctf != CtfMode::none;
  set.phase_flipped = plan.settings().phase_flipped;
  set.has_halves = std::ranges::all_of(set.rows, [](const auto& row) { return row.half == 1 || row.half == 2; });
  set.has_classes = std::ranges::all_of(set.rows, [](const auto& row) { return row.class_number > 0; });
  std::map<int, std::uint32_t> stack_of_box;
  for (Optics& group : set.optics) {
    group.xmipp = {};
    if (!set.has_ctf) group.premultiplied = false;
    if (!set.has_ctf) group.mtf.clear();
    if (!stack_of_box.try_emplace(group.box_px, set.stacks.size()).second) continue;
    set.stacks.push_back(
        {.path = options.prefix + (set.stacks.empty() ? "" : fmt::format("_box{}", group.box_px)) + ".mrcs",
         .box_px = group.box_px,
         .format = {options.float16 ? PixelType::float16 : PixelType::float32},
         .pixel_angstrom = group.pixel_angstrom});
  }
  for (const Particle& particle : set.particles) {
    const std::uint32_t stack = stack_of_box.at(set.optics[particle.optics].box_px);
    set.images.push_back({stack, set.stacks[stack].count++});
  }
  return set;
}

/// The largest magnitude, or NaN if there is one. As whole numbers, the bits of magnitudes have that order.
float largest_magnitude(std::span<const float> pixels) {
  std::int32_t largest = 0;
  for (const float pixel : pixels) largest = std::max(largest, std::bit_cast<std::int32_t>(pixel) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

}  // namespace

ProjectedFiles::ProjectedFiles(const ProjectOptions& options, const ProjectionSet& set, const Plan& plan,
                               std::span<const std::string> inputs)
    : options_(options), set_(set), type_(options.float16 ? PixelType::float16 : PixelType::float32) {
  const ProjectionSet projected = projected_set(options, set, plan);
  const std::string table = options.prefix + ".star";
  std::vector<std::string> names(projected.stacks.size());
  std::ranges::transform(projected.stacks, names.begin(), &io::Stack::path);
  names.push_back(table);
  std::map<std::vector<MtfPoint>, std::string> file_of_curve;
  std::vector<std::string> mtf_files;
  for (const Optics& group : projected.optics) {
    if (group.mtf.empty()) continue;
    const auto [known, is_new] =
        file_of_curve.try_emplace(group.mtf, fmt::format("{}_mtf{}.star", options.prefix, file_of_curve.size() + 1));
    if (is_new) names.push_back(known->second);
    mtf_files.push_back(known->second);
  }
  io::check_distinct(names, inputs);

  for (const io::Stack& stack : projected.stacks) {
    const std::uint64_t bytes = io::kMrcHeaderBytes + stack.count * stack.image_bytes();
    io::check_writable(stack.path, bytes);
    io::StagedFile& file = files_.emplace_back(stack.path);
    file.reserve(bytes);
    io::write_mrc_stack_header(file, stack.box_px, stack.count, stack.pixel_angstrom, type_);
  }
  const metadata::ExtraColumn dose{"rlnMicrographPreExposure", [&](std::size_t row) {
                                     return fmt::format("{:.6f}", set.particles[row].dose_per_angstrom2);
                                   }};
  metadata::write_relion_table(files_.emplace_back(table), projected, {&dose, set.tilts.series > 0 ? 1U : 0U},
                               mtf_files);
  for (const auto& [curve, name] : file_of_curve) {
    metadata::write_mtf_table(files_.emplace_back(name), curve);
    files_.back().close();
  }

  stacks_.resize(projected.stacks.size());
  for (const Particle& particle : set.particles) stacks_[projected.images[particle.id].stack].push_back(particle);
}

void ProjectedFiles::write(std::size_t stack, std::size_t first, std::span<float> images) {
  const std::size_t box = set_.optics[stacks_[stack].front().optics].box_px;
  const float most = type_ == PixelType::float16 ? io::kLargestFloat16 : std::numeric_limits<float>::max();
  for (std::size_t i = 0; i < images.size() / (box * box); ++i) {
    const std::span<float> image = images.subspan(i * box * box, box * box);
    const std::uint32_t id = stacks_[stack][first + i].id;
    if (options_.noise_sigma > 0) {
      std::seed_seq words{static_cast<std::uint32_t>(options_.seed), static_cast<std::uint32_t>(options_.seed >> 32),
                          id};
      std::mt19937_64 random(words);
      boost::random::normal_distribution<float> noise(0, static_cast<float>(options_.noise_sigma));
      for (float& pixel : image) pixel += noise(random);
    }
    const float largest = largest_magnitude(image);
    if (largest >= io::kSmallestFloat16) has_normal_pixel_ = true;
    if (largest <= most) continue;
    throw Error(
        Subject::images,
        fmt::format("the image for {} of {} reaches {:g}, which {}", set_.list_rows({&id, 1}), set_.table, largest,
                    std::isfinite(largest) ? "float16 cannot hold: leave out --float16"
                                           : "no file can hold: check the map's values and the row's B factor"));
  }
  io::write_pixels(files_[stack], io::kMrcHeaderBytes + first * box * box * bytes_per_pixel(type_), images, type_);
}

void ProjectedFiles::remark(Observer& observer) const {
  if (type_ != PixelType::float16 || has_normal_pixel_) return;
  observer.warning(fmt::format("every pixel is below {:.1e}, where float16 loses its digits: leave out --float16",
                               io::kSmallestFloat16));
}

std::vector<std::string> ProjectedFiles::commit() {
  std::vector<std::string> names;
  names.reserve(files_.size());
  for (const io::StagedFile& file : files_) names.push_back(file.path());
  io::commit_all(files_);
  return names;
}

}  // namespace recfourier
