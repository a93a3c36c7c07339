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

#include "plugin/pipeline/input/selection/copies.hpp"
#include "plugin/pipeline/input/selection/duplicates.hpp"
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

Halves own_split(Selection& selection, const ProjectionSet& set, Images images, const Options& options,
                 bool keep_filaments) {
  selection.own_split = true;
  if (keep_filaments && has_filaments(set)) {
    Halves halves = split_by_filament(set, images);
    selection.by_filament = fills_both_halves(selection.particles, set, halves, options.class_number == kAllClasses);
    if (selection.by_filament) return halves;
  }
  return split_by_image(set, images);
}

/// A share f of noise in both halves raises the FSC of pure noise to about f.
void judge_halves(Selection& selection, const ProjectionSet& set, Images images, const Halves& halves,
                  const Options& options) {
  const auto remark = [&](std::size_t rows, const std::string& fact, std::string_view cure) {
    if (rows == 0) return;
    if (options.allowed.has(Check::halves))
      return selection.notices.push_back(Objection{Check::halves, fact}.as_notice());
    const bool matters = 100 * rows >= selection.particles.size();
    if (matters) selection.independent_halves = false;
    (matters ? selection.warnings : selection.notices)
        .push_back(fmt::format(
            "{}, so the halves share noise{}: {}", fact,
            matters ? " and their FSC is too high to give a resolution" : ", though too little to matter", cure));
  };
  const std::size_t shared = count_shared_images(selection.particles, images, halves);
  remark(shared, fmt::format("{} of the rows of {} have an image that is in both halves", shared, set.table),
         "remove the repeated rows, or give all the rows of an image one half");
  remark(count_cut_segments(selection.particles, set, halves), "segments of one filament are in both halves",
         selection.own_split
             ? "a split by filament needs two filaments for each map, and no checkpoint that was split otherwise"
             : "refine with a split by filament, or remove the table's split to get one");
}

/// Fewer than 1 in 500 do no harm, and so many can be chance.
void leave_out_duplicates(Selection& selection, const ProjectionSet& set, const Options& options) {
  // Another program's map is of every row, and segments overlap on purpose.
  if ((options.personality != Personality::native && !options.half_maps) || options.helix || set.picks.empty()) return;
  std::vector<Particle>& particles = selection.particles;
  const std::vector<std::uint32_t> ids =
      find_duplicates(particles, set, make_settings(options, set.format->dihedral_axis).operators);
  if (ids.size() < 2 || 500 * ids.size() < particles.size()) return;
  const std::string fact =
      fmt::format("{}: some particles were picked twice, since {} have the place and the pose of another", set.table,
                  set.list_rows(ids));
  if (options.allowed.has(Check::halves))
    return selection.notices.push_back(Objection{Check::halves, fact}.as_notice());
  selection.warnings.push_back(fact + ". Their noise would pass for signal, so these rows are left out");
  selection.duplicates =
      std::erase_if(particles, [&](const Particle& p) { return std::ranges::binary_search(ids, p.id); });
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

Selection select_particles(ProjectionSet& set, const Options& options, bool keep_filaments, bool reads_pixels) {
  if (set.has_tilts()) return select_whole_particles(set, options, keep_filaments);
  Selection selection;
  std::vector<Particle>& particles = selection.particles = std::exchange(set.particles, {});
  if (options.class_number > 0) keep_class(particles, set, options.class_number);
  if (options.class_number == kAllClasses) {  // In a SumLayout, class 0 stands for all the classes together.
    std::erase_if(particles, [&](const Particle& p) { return set.rows[p.id].class_number == 0; });
  }
  const bool needs_halves = options.half_maps || options.subset != 0;
  // The draw is the same with half maps and without.
  const bool splits = needs_halves || options.random_count > 0;
  leave_out_duplicates(selection, set, options);
  std::vector<io::ImageRef> originals;
  if (splits && reads_pixels) originals = without_copies(set, particles, thread_count(options));
  const Images images = originals.empty() ? set.images : originals;
  Halves halves;
  if (splits)
    halves =
        with_table_halves(set, set.has_halves ? Halves{} : own_split(selection, set, images, options, keep_filaments));
  if (!needs_halves) selection.own_split = false;
  if (options.subset != 0) {
    judge_halves(selection, set, images, halves, options);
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
  // cisTEM's occupancies need no option.
  selection.weighted = (options.use_weights && set.has_weights) ||
                       std::ranges::any_of(particles, [](const Particle& p) { return p.weight != 1; });
  drop_zero_weights();
  if (particles.empty()) throw Error(fmt::format("every selected row of {} has weight 0", set.table));

  if (options.subset == 0 && (options.half_maps || !options.prepare_fsc.empty()))
    judge_halves(selection, set, images, halves, options);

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
