#include "plugin/pipeline/input/selection/selection.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <cstdint>
#include <map>
#include <numeric>
#include <set>
#include <utility>

#include "plugin/pipeline/input/selection/half_split.hpp"
#include "plugin/pipeline/input/selection/tilt_series.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/engine/engine.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

/// Whether the map gets some of the particles in both halves. Of a map for each class, one is enough.
bool fills_both_halves(const std::vector<Particle>& particles, const ProjectionSet& set, const Halves& halves,
                       bool by_class) {
  std::map<std::uint32_t, std::array<bool, 2>> filled;
  for (const Particle& p : particles) {
    if (p.weight != 0) filled[by_class ? set.rows[p.id].class_number : 0].at(halves[p.id]) = true;
  }
  return std::ranges::any_of(filled, [](const auto& entry) { return entry.second[0] && entry.second[1]; });
}

Halves own_split(Selection& selection, const ProjectionSet& set, const Options& options, bool keep_filaments) {
  selection.own_split = true;
  if (!has_filaments(set)) return split_by_image(set);
  if (keep_filaments) {
    Halves halves = split_by_filament(set);
    selection.by_filament = fills_both_halves(selection.particles, set, halves, options.class_number == kAllClasses);
    if (selection.by_filament) return halves;
  }
  selection.cuts_filaments = true;
  return split_by_image(set);
}

Halves split(Selection& selection, const ProjectionSet& set, const Options& options, bool keep_filaments) {
  return with_table_halves(set, set.has_halves ? Halves{} : own_split(selection, set, options, keep_filaments));
}

std::vector<int> class_numbers(const std::vector<Particle>& particles, const ProjectionSet& set) {
  std::set<int> numbers;
  for (const Particle& particle : particles) numbers.insert(static_cast<int>(set.rows[particle.id].class_number));
  return {numbers.begin(), numbers.end()};
}

void keep_class(std::vector<Particle>& particles, const ProjectionSet& set, int number) {
  const std::vector<int> present = class_numbers(particles, set);
  if (!std::binary_search(present.begin(), present.end(), number)) {
    constexpr std::size_t kListed = 20;
    throw Error(fmt::format("{} has no particle of class {}. Its classes are {}{}", set.table, number,
                            fmt::join(std::span(present).first(std::min(present.size(), kListed)), ", "),
                            present.size() > kListed ? ", ..." : ""));
  }
  std::erase_if(particles, [&](const Particle& p) { return std::cmp_not_equal(set.rows[p.id].class_number, number); });
}

void check_no_half_is_empty(const Selection& selection, const ProjectionSet& set) {
  const auto empty = std::find(selection.counts.begin(), selection.counts.end(), 0);
  if (empty == selection.counts.end()) return;
  const auto sum = static_cast<std::size_t>(empty - selection.counts.begin());
  const int class_number = selection.layout.classes[sum / 2];
  throw Error(fmt::format("half {} of {}{} is empty, so there are no half maps to make", sum % 2 + 1,
                          class_number == 0 ? "" : fmt::format("class {} of ", class_number), set.table));
}

}  // namespace

Selection select_particles(ProjectionSet& set, const Options& options, bool keep_filaments) {
  if (set.has_tilts()) return select_whole_particles(set, options, keep_filaments);
  Selection selection;
  std::vector<Particle>& particles = selection.particles = std::exchange(set.particles, {});
  if (options.class_number > 0) keep_class(particles, set, options.class_number);
  if (options.class_number == kAllClasses) {  // In a SumLayout, class 0 stands for all the classes together.
    std::erase_if(particles, [&](const Particle& p) { return set.rows[p.id].class_number == 0; });
  }
  Halves halves;
  const bool needs_halves = options.half_maps || options.subset != 0;
  // The draw is the same with half maps and without.
  if (needs_halves || options.random_count > 0) halves = split(selection, set, options, keep_filaments);
  if (!needs_halves) selection.own_split = selection.cuts_filaments = false;
  if (options.subset != 0) {
    selection.shared_images = count_shared_images(particles, set, halves);
    std::erase_if(particles, [&](const Particle& p) { return halves[p.id] + 1 != options.subset; });
    if (particles.empty()) throw Error(fmt::format("half {} of {} is empty", options.subset, set.table));
  }
  const auto drop_zero_weights = [&] {
    selection.zero_weights += std::erase_if(particles, [](const Particle& p) { return p.weight == 0; });
  };
  if (options.random_count > 0) {
    drop_zero_weights();
    selection.drawn_from = particles.size();
    draw_at_random(particles, set, halves, options.random_count, options.random_seed);
  }
  if (!options.prepare_fsc.empty()) {
    halves.resize(set.rows.size());
    for (std::size_t i = 0; i < particles.size(); ++i) halves[particles[i].id] = 2 * i >= particles.size() ? 1 : 0;
  }
  selection.weighted = options.use_weights && set.has_weights;
  drop_zero_weights();
  if (particles.empty()) throw Error(fmt::format("every selected row of {} has weight 0", set.table));

  if (options.half_maps || !options.prepare_fsc.empty()) {
    selection.shared_images = std::max(selection.shared_images, count_shared_images(particles, set, halves));
  }

  engine::SumLayout& layout = selection.layout;
  const bool all_classes = options.class_number == kAllClasses;
  layout.classes = all_classes ? class_numbers(particles, set) : std::vector{options.class_number};
  layout.halves = options.half_maps || !options.prepare_fsc.empty() ? 2 : 1;
  selection.counts.resize(layout.classes.size() * layout.halves);
  for (Particle& particle : particles) {
    const int number = all_classes ? static_cast<int>(set.rows[particle.id].class_number) : options.class_number;
    const auto place = std::lower_bound(layout.classes.begin(), layout.classes.end(), number) - layout.classes.begin();
    particle.sum = place * layout.halves + (layout.halves == 2 ? halves[particle.id] : 0);
    ++selection.counts[particle.sum];
  }
  if (!all_classes) check_no_half_is_empty(selection, set);
  return selection;
}

std::size_t Selection::particle_count() const { return std::reduce(counts.begin(), counts.end()); }

// A fraction f of shared images raises the FSC of pure noise to about f.
bool Selection::halves_are_independent() const { return !cuts_filaments && 100 * shared_images < particle_count(); }

bool may_split_by_filament(const Options& options, engine::Ranks& ranks) {
  std::size_t may = 1;
  if (ranks.is_writer() && !options.checkpoint.empty()) {
    if (const auto saved = engine::checkpoint_provenance(options.checkpoint)) may = saved->split_by_filament ? 1 : 0;
  }
  ranks.take_least({&may, 1});
  return may != 0;
}

void order_for_reading(std::vector<Particle>& particles, const ProjectionSet& set, const Plan& plan) {
  // Sorting 16-byte keys is several times faster than sorting particles through two look-ups.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys(particles.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const io::ImageRef image = set.images[particles[i].id];
    const PixelFormat format = set.stacks[image.stack].format;
    const std::uint64_t kind = std::uint64_t{plan.frame_index(particles[i].optics)} << 8U |
                               static_cast<unsigned>(format.type) << 1U | static_cast<unsigned>(format.swapped);
    keys[i] = {kind << 32U | image.stack, std::uint64_t{image.image} << 32U | i};
  }
  if (std::is_sorted(keys.begin(), keys.end())) return;
  std::sort(keys.begin(), keys.end());
  std::vector<Particle> ordered;
  ordered.reserve(particles.size());
  for (const auto& key : keys) ordered.push_back(particles[static_cast<std::uint32_t>(key.second)]);
  particles = std::move(ordered);
}

}  // namespace recfourier
