#include "metadata/reading/set_builder.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <numeric>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"

namespace recfourier::metadata {

SetBuilder::SetBuilder(ProjectionSet& result, const ReadOptions& read_options, const std::string& table_path)
    : set(result),
      how(*result.how_read.front()),
      options(read_options),
      paths(table_path, read_options.datadir),
      is_ctf_optional_(read_options.ctf == CtfMode::from_table),
      workers_(std::clamp(read_options.threads, 1, kMostThreads)) {
  set.ctf = is_ctf_optional_ ? CtfMode::none : options.ctf;
  // A table may be read twice.
  how.block_lines.clear();
  how.files.clear();
}

std::string_view SetBuilder::ctf_option() const {
  if (is_ctf_optional_) return "the CTF, unless --no_ctf leaves it out,";
  return options.ctf == CtfMode::divided ? "--useCTF" : "--ctf";
}

void SetBuilder::find_ctf(bool has_columns) {
  if (is_ctf_optional_) set.ctf = options.ctf = has_columns ? CtfMode::weighted : CtfMode::none;
}

std::string row_location(const std::string& table, const RowInfo& row) {
  if (row.line == 0) return fmt::format("{}, row {}", table, row.row);
  return fmt::format("{}, row {}, line {}", table, row.row, row.line);
}

void SetBuilder::notice(std::string text) {
  if (noticed_.insert(text).second) set.notices.push_back(std::move(text));
}

void SetBuilder::warning(std::string text) {
  if (noticed_.insert(text).second) set.warnings.push_back(std::move(text));
}

void SetBuilder::problem(std::string text) {
  if (set.problem_count++ < kMaxListedProblems) set.problems.push_back(std::move(text));
}

void SetBuilder::table_problem(std::string_view text) { problem(fmt::format("{}: {}", set.table, text)); }

void SetBuilder::row_problem(const RowInfo& row, std::string_view text) {
  problem(set.problem_count < kMaxListedProblems ? fmt::format("{}: {}", row_location(set.table, row), text) : "");
}

bool SetBuilder::object(Check check, std::string text) {
  const Objection objection{check, std::move(text)};
  if (options.allowed.has(check)) {
    notice(objection.as_notice());
    return false;
  }
  if (noticed_.insert(objection.text).second) table_problem(objection.as_error());
  return true;
}

void SetBuilder::begin_rows(std::size_t count) {
  if (count > kMaxRows) throw Error(fmt::format("{} has {} rows, and the limit is {}", set.table, count, kMaxRows));
  set.row_count = set.index_count = count;
  set.particles.resize(count);
  set.images.resize(count);
  set.rows.resize(count);
  if (options.need_micrographs) micrograph_by_row_.resize(count);
  notices_before_rows_ = set.notices.size();
}

const Interner<Group>::Entry& SetBuilder::group(int worker, std::string_view key, const std::function<Group()>& make) {
  const Interner<Group>::Entry& entry = groups.find(workers_[worker].groups, key, make);
  if (entry.id >= limits::kMaxOpticsGroups) {
    throw Error(fmt::format("{} has more than the limit of {} optics groups", set.table, limits::kMaxOpticsGroups));
  }
  return entry;
}

bool SetBuilder::is_indexed(std::size_t index) const {
  return !options.choice.indices || options.choice.indices->has(options.indices_before.value_or(0) + index);
}

bool SetBuilder::chooses(const RowInfo& row, bool passes) {
  if (passed_.empty()) return passes && is_indexed(row.row - 1);
  passed_[row.row - 1] = passes ? 1 : 0;
  return true;
}

void SetBuilder::pass_over(int worker, std::string_view stack) {
  ++workers_[worker].unselected_count;
  mention(worker, stack);
}

void SetBuilder::put_off_choice() {
  if (options.choice.is_made()) passed_.resize(set.row_count);
}

void SetBuilder::choose_late() {
  std::size_t particles = 0;
  for (std::size_t at = 0; at < passed_.size(); ++at) {
    RowInfo& row = set.rows[at];
    if (row.row == 0) continue;
    const bool is_first_tilt = row.particle_row == row.row;
    const std::size_t index = is_first_tilt ? particles++ : at;
    const bool is_later_tilt = row.particle_row != 0 && !is_first_tilt;
    if (is_later_tilt ? set.rows[row.particle_row - 1].row != 0 : passed_[at] != 0 && is_indexed(index)) continue;
    if (is_first_tilt) --set.tilts.particles;
    row.row = 0;
    pass_over(0, stack_names.entries()[set.images[at].stack].key);
  }
  if (particles > 0) set.index_count = particles;
}

void SetBuilder::accept(int worker, const Row& row) {
  if (row.stack.empty() && !options.stand_in) return reject(worker, row.info, "it names no image");
  const std::size_t at = row.info.row - 1;
  set.particles[at] = row.particle;
  set.images[at] = {stack_names.find(workers_[worker].stack_names, row.stack, [] { return std::monostate(); }).id,
                    row.image};
  set.rows[at] = row.info;
  if (!set.picks.empty()) set.picks[at] = row.pick;
  if (options.need_micrographs && !row.micrograph.empty()) {
    micrograph_by_row_[at] =
        micrographs_.find(workers_[worker].micrographs, row.micrograph, [] { return std::monostate(); }).id + 1;
  }
  if (row.filament.empty()) return;
  set.rows[at].filament =
      filaments_.find(workers_[worker].filaments, row.filament, [] { return std::monostate(); }).id + 1;
}

void SetBuilder::reject(int worker, const RowInfo& row, std::string_view problem) {
  Worker& own = workers_[worker];
  if (own.problem_count++ < kMaxListedProblems) own.problems.push_back({row, std::string(problem)});
}

void SetBuilder::disable(int worker, std::string_view stack) {
  ++workers_[worker].disabled_count;
  mention(worker, stack);
}

void SetBuilder::mention(int worker, std::string_view stack) {
  if (!stack.empty())
    unused_stack_names.find(workers_[worker].unused_stack_names, stack, [] { return std::monostate(); });
}

/// The interner's numbers depend on timing, so they give way to the order of the keys.
void SetBuilder::number_filaments() {
  const auto& entries = filaments_.entries();
  if (entries.empty()) return;
  std::vector<std::uint32_t> by_key(entries.size());
  std::iota(by_key.begin(), by_key.end(), 0);
  std::ranges::sort(by_key, {}, [&](std::uint32_t id) { return std::string_view(entries[id].key); });
  std::vector<std::uint32_t> numbers(entries.size() + 1);
  for (std::uint32_t place = 0; place < by_key.size(); ++place) numbers[by_key[place] + 1] = place + 1;
  for (RowInfo& row : set.rows) row.filament = numbers[row.filament];
}

void SetBuilder::end_rows() {
  std::vector<RowProblem> listed;
  std::size_t problem_count = set.problem_count;
  for (Worker& worker : workers_) {
    listed.insert(listed.end(), worker.problems.begin(), worker.problems.end());
    problem_count += worker.problem_count;
    set.disabled_count += worker.disabled_count;
    set.unselected_count += worker.unselected_count;
    worker = {};
  }
  std::ranges::sort(listed, {}, [](const RowProblem& entry) { return entry.row.row; });
  for (const RowProblem& entry : listed) row_problem(entry.row, entry.text);
  set.problem_count = problem_count;
  std::sort(set.notices.begin() + static_cast<std::ptrdiff_t>(notices_before_rows_), set.notices.end());

  compact_rows();
  number_filaments();
  set.has_unapplied_ctf = has_unapplied_defocus;
  if (set.row_count == 0) {
    table_problem("it has no rows");
  } else if (set.disabled_count == set.row_count) {
    table_problem(fmt::format("it has no enabled rows: all {} are disabled", set.row_count));
  }
}

void SetBuilder::compact_rows() {
  std::uint32_t kept = 0;
  for (std::size_t at = 0; at < set.rows.size(); ++at) {
    if (set.rows[at].row == 0) continue;
    if (kept != at) {
      set.particles[kept] = set.particles[at];
      set.images[kept] = set.images[at];
      set.rows[kept] = set.rows[at];
    }
    set.particles[kept].id = kept;
    ++kept;
  }
  set.particles.resize(kept);
  set.images.resize(kept);
  set.rows.resize(kept);
}

void SetBuilder::list_micrographs() {
  if (!options.need_micrographs || set.problem_count > 0) return;
  for (const io::Stack& stack : set.stacks) set.micrographs.push_back(stack.path);
  for (const auto& entry : micrographs_.entries()) set.micrographs.push_back(entry.key);
  // A flat table names each tilt's image, and has a stack for each series.
  const bool is_flat = set.has_tilts() && set.tilts.series == 0;
  set.micrograph_of.resize(set.rows.size());
  for (std::size_t id = 0; id < set.rows.size(); ++id) {
    const std::uint32_t named = is_flat ? 0 : micrograph_by_row_[set.rows[id].row - 1];
    how.names_micrographs = how.names_micrographs || named > 0;
    set.micrograph_of[id] =
        named > 0 ? static_cast<std::uint32_t>(set.stacks.size()) + named - 1 : set.images[id].stack;
  }
  order_micrographs(set);
}

void order_micrographs(ProjectionSet& set) {
  std::vector<bool> is_used(set.micrographs.size());
  for (const std::uint32_t place : set.micrograph_of) is_used[place] = true;
  std::vector<std::string> names;
  for (std::size_t place = 0; place < is_used.size(); ++place) {
    if (is_used[place]) names.push_back(set.micrographs[place]);
  }
  std::ranges::sort(names);
  names.erase(std::unique(names.begin(), names.end()), names.end());
  std::vector<std::uint32_t> places;
  places.reserve(set.micrographs.size());
  for (const std::string& name : set.micrographs) {
    places.push_back(static_cast<std::uint32_t>(std::ranges::lower_bound(names, name) - names.begin()));
  }
  for (std::uint32_t& place : set.micrograph_of) place = places[place];
  set.micrographs = std::move(names);
}

}  // namespace recfourier::metadata
