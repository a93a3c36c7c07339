#include "plugin/pipeline/run_log.hpp"

#include <fmt/core.h>

#include <utility>

#include "plugin/pipeline/summary.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

RunLog::RunLog(Observer& host, bool strict, Remarks earlier, Stopwatch stopwatch)
    : host_(host), strict_(strict), remarks_(std::move(earlier)), stopwatch_(std::move(stopwatch)) {}

bool RunLog::begins_line() {
  if (const auto tell_earlier = std::exchange(tell_earlier_, {})) tell_earlier();
  return !muted_;
}

void RunLog::tell(const report::Facts& facts) {
  for (const auto& fact : facts) summary(to_line(facts_.emplace_back(fact)));
}

void RunLog::summary(std::string_view line) {
  if (begins_line()) host_.summary(line);
}

void RunLog::notice(std::string_view line) {
  if (begins_line()) host_.notice(remarks_.notices.emplace_back(line));
}

void RunLog::notice_of_cpu(std::string_view line) {
  if (begins_line()) host_.notice_of_cpu(remarks_.notices.emplace_back(line));
}

void RunLog::warning(std::string_view line) {
  if (begins_line()) host_.warning(remarks_.warnings.emplace_back(line));
}

void RunLog::outcome(std::string_view line) {
  if (begins_line()) host_.outcome(outcomes_.emplace_back(line));
}

void RunLog::progress(std::size_t done, std::size_t total) {
  if (begins_line()) host_.progress(reading_.first * total + done, reading_.second * total);
}

void RunLog::poll() {
  host_.poll();
  if (!strict_ || warnings().empty()) return;
  throw Error(fmt::format("--strict stops at {}, and no output was written. The first: {}",
                          counted(warnings().size(), "warning"), warnings().front()));
}

void RunLog::copy_to(Result& result) const {
  result.notices = remarks_.notices;
  result.warnings = remarks_.warnings;
  result.timings = stopwatch_.stages();
}

void RunLog::copy_to(report::Report& report) const {
  report.summary = facts_;
  report.warnings = remarks_.warnings;
  report.notices = remarks_.notices;
  report.timings = stopwatch_.stages();
  report.total_seconds = total_seconds(report.timings);
}

}  // namespace recfourier
