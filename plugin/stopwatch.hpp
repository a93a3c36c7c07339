#pragma once

#include <chrono>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier {

/// Divides wall time among named stages, with no gap and no overlap.
class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Stopwatch(Clock::time_point start = Clock::now()) : start_(start), last_(start) {}

  /// Adds the time since the last lap to a stage.
  void lap(std::string_view stage);
  /// In the order of their first laps.
  const std::vector<StageTime>& stages() const { return stages_; }
  /// From the start to the last lap.
  double total_seconds() const { return std::chrono::duration<double>(last_ - start_).count(); }

 private:
  Clock::time_point start_;
  Clock::time_point last_;
  std::vector<StageTime> stages_;
};

struct Result;

/// The text of --timings.
std::string timings_json(const Result& result, std::size_t images, int passes);

}  // namespace recfourier
