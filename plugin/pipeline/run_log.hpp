#pragma once

#include <functional>
#include <string>
#include <utility>
#include <vector>

#include "recfourier/analysis/report.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/core/stopwatch.hpp"

namespace recfourier {

struct Result;

struct Remarks {
  std::vector<std::string> notices;
  std::vector<std::string> warnings;
};

/// The Observer that a run's stages talk to. It passes everything on to the host's, and keeps what the result, the
/// report and the maps' records repeat.
class RunLog final : public Observer {
 public:
  /// With `strict`, the first poll after a warning throws Error. The host has already heard what is `earlier`.
  RunLog(Observer& host, bool strict, Remarks earlier = {}, Stopwatch stopwatch = Stopwatch());

  /// From now on the host is only polled. For every rank but the writer.
  void mute() { muted_ = true; }

  /// Has `tell_earlier` called once, before the host next hears a line or any progress. An empty one withdraws it.
  void before_next_line(std::function<void()> tell_earlier) { tell_earlier_ = std::move(tell_earlier); }

  void tell(const report::Facts& facts);
  void summary(std::string_view line) override;
  void notice(std::string_view line) override;
  void notice_of_cpu(std::string_view line) override;
  void warning(std::string_view line) override;
  void outcome(std::string_view line) override;
  void progress(std::size_t done, std::size_t total) override;
  void poll() override;

  /// For a run that reads its images `count` times. Progress is now of the reading with this index, from 0.
  void begin_reading(std::size_t index, std::size_t count) { reading_ = {index, count}; }
  /// Adds the time since the last lap to a stage.
  void lap(std::string_view stage) { stopwatch_.lap(stage); }

  /// The figures that were told, a line each.
  const std::vector<std::string>& outcomes() const { return outcomes_; }
  const Remarks& remarks() const { return remarks_; }
  const std::vector<std::string>& warnings() const { return remarks_.warnings; }
  /// Sets the notices, warnings and timings.
  void copy_to(Result& result) const;
  /// The same, and the summary.
  void copy_to(report::Report& report) const;

 private:
  /// Whether the host is to hear a line. If so, it has now heard all that precedes it.
  bool begins_line();

  Observer& host_;
  bool strict_;
  bool muted_ = false;
  std::pair<std::size_t, std::size_t> reading_{0, 1};
  std::function<void()> tell_earlier_;
  report::Facts facts_;
  Remarks remarks_;
  std::vector<std::string> outcomes_;
  Stopwatch stopwatch_;
};

}  // namespace recfourier
