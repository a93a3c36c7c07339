#include "plugin/project/projected_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <map>
#include <random>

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

}  // namespace

ProjectedFiles::ProjectedFiles(const ProjectOptions& options, const ProjectionSet& set, const Plan& plan,
                               std::span<const std::string> inputs)
    : options_(options), set_(set) {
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

  images_ = std::make_unique<StackFiles>(set, projected.stacks, projected.images);
  const metadata::ExtraColumn dose{"rlnMicrographPreExposure", [&](std::size_t row) {
                                     return fmt::format("{:.6f}", set.particles[row].dose_per_angstrom2);
                                   }};
  metadata::write_relion_table(tables_.emplace_back(table), projected, {&dose, set.tilts.series > 0 ? 1U : 0U},
                               mtf_files);
  for (const auto& [curve, name] : file_of_curve) {
    metadata::write_mtf_table(tables_.emplace_back(name), curve);
    tables_.back().close();
  }

  stacks_.resize(projected.stacks.size());
  for (const Particle& particle : set.particles) stacks_[projected.images[particle.id].stack].push_back(particle);
}

void ProjectedFiles::write(std::span<const Particle> particles, std::span<float> images) {
  const std::size_t box = set_.optics[particles.front().optics].box_px;
  particles = particles.first(images.size() / (box * box));
  for (std::size_t i = 0; i < particles.size() && options_.noise_sigma > 0; ++i) {
    std::seed_seq words{static_cast<std::uint32_t>(options_.seed), static_cast<std::uint32_t>(options_.seed >> 32),
                        particles[i].id};
    std::mt19937_64 random(words);
    boost::random::normal_distribution<float> noise(0, static_cast<float>(options_.noise_sigma));
    for (float& pixel : images.subspan(i * box * box, box * box)) pixel += noise(random);
  }
  images_->write(particles, images);
}

}  // namespace recfourier
