#include "metadata/reading/join.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <map>
#include <tuple>
#include <utility>

#include "metadata/reading/set_builder.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::metadata {
namespace {

void add_problem(ProjectionSet& all, std::string text) {
  if (all.problem_count++ < kMaxListedProblems) all.problems.push_back(std::move(text));
}

/// Names, counts and messages.
void add_description(const ProjectionSet& set, ProjectionSet& all) {
  all.table += (all.joined.empty() ? "" : " + ") + set.table;
  all.joined.push_back(set.tables().front());
  all.how_read.insert(all.how_read.end(), set.how_read.begin(), set.how_read.end());
  all.row_count += set.row_count;
  all.index_count += set.index_count;
  all.disabled_count += set.disabled_count;
  all.unselected_count += set.unselected_count;
  all.input_files.insert(all.input_files.end(), set.input_files.begin(), set.input_files.end());
  for (const auto lines : {&ProjectionSet::conventions, &ProjectionSet::notices, &ProjectionSet::warnings}) {
    for (const std::string& line : set.*lines) {
      (all.*lines).push_back(line.starts_with(set.table) ? line : fmt::format("{}: {}", set.table, line));
    }
  }
  for (const Suspicion& suspicion : set.suspicions)
    all.suspicions.emplace_back(suspicion).table = all.joined.size() - 1;
  for (const std::string& problem : set.problems) add_problem(all, problem);
  all.problem_count += set.problem_count - set.problems.size();
}

bool differ(double a, double b) { return std::abs(a - b) > 1e-4 * std::max(a, b); }

/// A wrong ratio between two tables' pixels would add two maps of different sizes.
void check_pixel_sizes(const std::vector<ProjectionSet>& sets, const ReadOptions& options, ProjectionSet& all) {
  const auto [low, high] = std::ranges::minmax_element(sets, {}, &ProjectionSet::stated_pixel_angstrom);
  const double largest = high->stated_pixel_angstrom;
  if (!differ(low->stated_pixel_angstrom, largest)) return;
  const auto is_replaced = [&](const ProjectionSet& set) {
    return set.stated_pixel_angstrom > 0 && differ(set.stated_pixel_angstrom, options.sampling_angstrom.value_or(0));
  };
  const std::string facts = fmt::format(
      "{} has a pixel size of {:.6g} A, and {} has {}", high->table, largest, low->table,
      low->stated_pixel_angstrom > 0 ? fmt::format("{:.6g} A", low->stated_pixel_angstrom) : std::string("none"));
  if (options.sampling_angstrom && std::ranges::any_of(sets, is_replaced)) {
    add_problem(all, facts + ". --sampling would make them equal: state each table's size in the table itself");
  } else if (!options.sampling_angstrom && low->stated_pixel_angstrom == 0 && differ(largest, 1)) {
    add_problem(all, fmt::format("{}: if it is the same, give --sampling {:.6g}", facts, largest));
  }
}

void check_they_fit(const std::vector<ProjectionSet>& sets, const ReadOptions& options, ProjectionSet& all) {
  check_pixel_sizes(sets, options, all);
  const auto [without, with] = std::ranges::minmax_element(sets, {}, &ProjectionSet::ctf);
  if (without->ctf != with->ctf) {
    add_problem(
        all,
        with->tilts.series > 0
            ? fmt::format("the tomography project {} is always corrected for its CTF, so {} needs CTF values and --ctf",
                          with->table, without->table)
            : fmt::format("{} has CTF values and {} has none, so their images would not add up: give both their CTF, "
                          "or --no_ctf",
                          with->table, without->table));
  }
  const auto [unflipped, flipped] = std::ranges::minmax_element(sets, {}, &ProjectionSet::phase_flipped);
  if (unflipped->phase_flipped != flipped->phase_flipped && !options.allowed.has(Check::ctf)) {
    add_problem(
        all, Objection{Check::ctf,
                       fmt::format("{} says that its images' phases are flipped, and {} does not: make a map of each",
                                   flipped->table, unflipped->table)}
                 .as_error());
  }
  std::size_t groups = 0;
  std::size_t images = 0;
  for (const ProjectionSet& set : sets) {
    groups += set.optics.size();
    images += set.particles.size();
  }
  if (groups > limits::kMaxOpticsGroups || std::max(images, all.row_count) > kMaxRows) {
    add_problem(all, fmt::format("together the tables exceed the limit of {} optics groups or of {} rows",
                                 limits::kMaxOpticsGroups, kMaxRows));
  }
}

/// Adds sets' rows, and lists each stack once however the tables name it.
class Joiner {
 public:
  Joiner(ProjectionSet& all, bool has_tilts) : all_(all), has_tilts_(has_tilts) {}

  void add(const ProjectionSet& set, std::uint32_t rows_before) {
    const std::vector<std::uint32_t> stacks = add_stacks(set);
    const std::size_t first_id = all_.particles.size();
    const std::uint32_t filaments_before = filaments_;
    for (std::size_t i = 0; i < set.particles.size(); ++i) {
      Particle& particle = all_.particles.emplace_back(set.particles[i]);
      particle.id = static_cast<std::uint32_t>(first_id + i);
      particle.optics += static_cast<std::uint32_t>(all_.optics.size());
      all_.images.push_back({stacks[set.images[i].stack], set.images[i].image});
      RowInfo& row = all_.rows.emplace_back(set.rows[i]);
      // Beside tilt series, a single particle is a particle of one tilt.
      if (has_tilts_) row.particle_row = rows_before + (row.particle_row != 0 ? row.particle_row : row.row);
      row.row += rows_before;
      if (row.filament != 0) row.filament += filaments_before;
      filaments_ = std::max(filaments_, row.filament);
    }
    for (const std::uint32_t place : set.micrograph_of) {
      all_.micrograph_of.push_back(place + static_cast<std::uint32_t>(all_.micrographs.size()));
    }
    all_.micrographs.insert(all_.micrographs.end(), set.micrographs.begin(), set.micrographs.end());
    all_.optics.insert(all_.optics.end(), set.optics.begin(), set.optics.end());
    all_.has_ctf = all_.has_ctf || set.has_ctf;
    all_.has_unapplied_ctf = all_.has_unapplied_ctf || set.has_unapplied_ctf;
    if (!set.picks.empty()) {
      all_.picks.resize(all_.row_count);
      std::ranges::copy(set.picks, all_.picks.begin() + rows_before);
    }
    all_.has_weights = all_.has_weights || set.has_weights;
    all_.has_classes = all_.has_classes || set.has_classes;
    if (!has_tilts_) return;
    all_.tilts.particles += set.has_tilts() ? set.tilts.particles : set.particles.size();
    all_.tilts.series += set.tilts.series;
    all_.tilts.leaving_particles += set.tilts.leaving_particles;
    all_.tilts.limited_images += set.tilts.limited_images;
  }

 private:
  std::vector<std::uint32_t> add_stacks(const ProjectionSet& set) {
    std::vector<std::uint32_t> places;
    for (const io::Stack& stack : set.stacks) {
      const auto [place, is_new] = known_.try_emplace({io::file_identity(stack.path), stack.dataset, stack.axis_order,
                                                       stack.negated_from.has_value(), stack.box_px},
                                                      all_.stacks.size());
      if (is_new) all_.stacks.push_back(stack);
      places.push_back(place->second);
    }
    return places;
  }

  /// A file, and how it is read.
  using StackKey = std::tuple<std::optional<io::FileIdentity>, std::string, std::array<int, 3>, bool, int>;

  ProjectionSet& all_;
  bool has_tilts_;
  std::map<StackKey, std::uint32_t> known_;
  std::uint32_t filaments_ = 0;
};

/// `ends` has the number of particles up to the end of each table.
void notice_shared_images(ProjectionSet& all, std::span<const std::size_t> ends) {
  const auto place = [&](std::uint32_t id) { return std::pair(all.images[id], all.rows[id].corner_px); };
  const auto table_of = [&](std::uint32_t id) { return std::ranges::upper_bound(ends, id) - ends.begin(); };
  // Most stacks belong to one table, and need no sorting.
  std::vector<std::ptrdiff_t> first_table(all.stacks.size(), -1);
  std::vector<bool> is_shared(all.stacks.size());
  for (std::uint32_t id = 0; id < all.images.size(); ++id) {
    std::ptrdiff_t& first = first_table[all.images[id].stack];
    if (first < 0) first = table_of(id);
    if (first != table_of(id)) is_shared[all.images[id].stack] = true;
  }
  std::vector<std::uint32_t> ids;
  for (std::uint32_t id = 0; id < all.images.size(); ++id) {
    if (is_shared[all.images[id].stack]) ids.push_back(id);
  }
  std::ranges::stable_sort(ids, {}, place);
  std::size_t count = 0;
  std::string example;
  for (std::size_t first = 0, end = 0; first < ids.size(); first = end) {
    while (end < ids.size() && place(ids[end]) == place(ids[first])) ++end;
    if (table_of(ids[first]) == table_of(ids[end - 1]) || count++ > 0) continue;
    example = fmt::format("{} is also {}", all.describe(ids[first]), all.list_rows({&ids[end - 1], 1}));
  }
  if (count == 0) return;
  all.notices.push_back(fmt::format("{} {} in more than one table, and used once for each row: {}", count,
                                    count == 1 ? "image is" : "images are", example));
}

/// Groups are brought to their mean MTF, which needs every group's, and does nothing if all are the same.
void keep_differing_mtfs(ProjectionSet& all) {
  const auto is_like_first = [&](const Optics& group) { return group.mtf == all.optics[0].mtf; };
  const bool same = std::ranges::all_of(all.optics, is_like_first);
  if (!same && std::ranges::none_of(all.optics, [](const Optics& group) { return group.mtf.empty(); })) return;
  if (!same) all.notices.emplace_back("only some of the tables lead to an MTF file, so no MTF is applied");
  for (Optics& group : all.optics) group.mtf.clear();
}

}  // namespace

ProjectionSet join(std::vector<ProjectionSet> sets, const ReadOptions& options) {
  ProjectionSet all;
  for (const ProjectionSet& set : sets) add_description(set, all);
  if (all.problem_count > 0) return all;

  std::vector<std::uint32_t> rows_before;  // For each table that has particles.
  std::uint32_t rows = 0;
  for (const ProjectionSet& set : sets) {
    if (set.particles.empty()) {
      all.notices.push_back(fmt::format("no row of {} is selected", set.table));
    } else {
      rows_before.push_back(rows);
    }
    rows += static_cast<std::uint32_t>(set.row_count);
  }
  std::erase_if(sets, [](const ProjectionSet& set) { return set.particles.empty(); });
  if (sets.empty()) return all;
  check_they_fit(sets, options, all);
  if (all.problem_count > 0) return all;

  const ProjectionSet& first = sets.front();
  all.format = first.format;
  all.ctf = first.ctf;
  all.phase_flipped = std::ranges::all_of(sets, &ProjectionSet::phase_flipped);
  all.pixel_source = first.pixel_source;
  all.stated_pixel_angstrom = first.stated_pixel_angstrom;
  all.tilts.map_box = first.tilts.map_box;
  all.has_halves = std::ranges::all_of(sets, &ProjectionSet::has_halves);
  Joiner joiner(all, std::ranges::any_of(sets, &ProjectionSet::has_tilts));
  std::vector<std::size_t> ends;
  for (std::size_t i = 0; i < sets.size(); ++i) {
    const ProjectionSet set = std::move(sets[i]);
    joiner.add(set, rows_before[i]);
    ends.push_back(all.particles.size());
    const Optics& lead = all.optics[0];
    if (set.optics[0].box_px != lead.box_px || differ(set.optics[0].pixel_angstrom, lead.pixel_angstrom)) {
      all.notices.push_back(
          fmt::format("{} has another box or pixel size, and the map takes the first table's: {} "
                      "pixels of {:.6g} A",
                      set.table, lead.box_px, lead.pixel_angstrom));
    }
  }
  order_micrographs(all);
  notice_shared_images(all, ends);
  keep_differing_mtfs(all);
  return all;
}

}  // namespace recfourier::metadata
