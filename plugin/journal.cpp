#include "plugin/journal.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "plugin/summary.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

Journal::Journal(Observer& host, bool strict, Remarks earlier, Stopwatch stopwatch)
    : host_(host), strict_(strict), remarks_(std::move(earlier)), stopwatch_(std::move(stopwatch)) {}

void Journal::tell(const report::Facts& facts) {
  for (const auto& fact : facts) summary(to_line(facts_.emplace_back(fact)));
}

void Journal::summary(std::string_view line) {
  if (!muted_) host_.summary(line);
}

void Journal::notice(std::string_view line) {
  if (!muted_) host_.notice(remarks_.notices.emplace_back(line));
}

void Journal::warning(std::string_view line) {
  if (muted_) return;
  remarks_.notices.emplace_back(line);
  host_.warning(remarks_.warnings.emplace_back(line));
}

void Journal::outcome(std::string_view line) {
  if (!muted_) host_.outcome(line);
}

void Journal::progress(std::size_t done, std::size_t total) {
  if (!muted_) host_.progress(done, total);
}

void Journal::poll() {
  host_.poll();
  if (!strict_ || warnings().empty()) return;
  throw Error(fmt::format("--strict stops at {}, and no output was written. The first: {}",
                          counted(warnings().size(), "warning"), warnings().front()));
}

void Journal::copy_to(Result& result) const {
  result.notices = remarks_.notices;
  result.warnings = remarks_.warnings;
  result.timings = stopwatch_.stages();
}

void Journal::copy_to(report::Report& report) const {
  report.summary = facts_;
  report.warnings = remarks_.warnings;
  report.notices = remarks_.notices;
  std::erase_if(report.notices, [&](const std::string& line) { return std::ranges::count(warnings(), line) > 0; });
  report.timings = stopwatch_.stages();
  report.total_seconds = total_seconds(report.timings);
}

}  // namespace recfourier
