// What the checks of values mean for a table.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "metadata/reading/set_builder.hpp"
#include "recfourier/core/outliers.hpp"

namespace recfourier::metadata {
namespace {

void leave_out(SetBuilder& builder, const std::vector<Outliers>& kinds) {
  ProjectionSet& set = builder.set;
  std::size_t count = 0;
  for (const Outliers& outliers : kinds) count += builder.options.allowed.has(outliers.check) ? 0 : outliers.ids.size();
  std::vector<std::uint32_t> erased;
  for (const Outliers& outliers : kinds) {
    const std::string fact = outliers.describe(set.list_rows(outliers.ids));
    if (builder.options.allowed.has(outliers.check)) {
      builder.object(outliers.check, fact);
    } else if (are_too_many(count, set.particles.size())) {
      builder.object(outliers.check,
                     fmt::format("{}. {} of {} rows are too many to leave out (over 2 %): correct or remove them", fact,
                                 count, set.particles.size()));
    } else {
      builder.warning(fmt::format("{}: {}. That would spoil the map, so {} left out", set.table, fact,
                                  outliers.ids.size() == 1 ? "the row is" : "these rows are"));
      erased.insert(erased.end(), outliers.ids.begin(), outliers.ids.end());
    }
  }
  for (const std::uint32_t id : erased) set.rows[id].row = 0;
  if (!erased.empty()) builder.compact_rows();
}

}  // namespace

void check_plausibility(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  // What is refused needs no further word.
  if (set.particles.empty() || set.problem_count > 0) return;
  const auto rows = [&] { return Rows{set.particles, set.optics, builder.options.ctf, set.format}; };
  leave_out(builder, find_outliers(rows()));
  if (set.problem_count > 0) return;
  Verdicts verdicts = check_values(rows());
  for (Objection& objection : verdicts.objections) builder.object(objection.check, std::move(objection.text));
  for (std::string& notice : verdicts.notices) builder.notice(std::move(notice));
  for (Suspicion& suspicion : verdicts.suspicions) {
    suspicion.objection.text = fmt::format("{}: {}", set.table, suspicion.objection.text);
    set.suspicions.push_back(std::move(suspicion));
  }
}

}  // namespace recfourier::metadata
