#pragma once

#include <algorithm>
#include <chrono>
#include <deque>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/scoped_timer.hpp"

namespace recfourier {

/// Wall time by named stage. Laps alone divide it with no gap and no overlap.
class Stopwatch {
 public:
  using Clock = std::chrono::steady_clock;

  explicit Stopwatch(Clock::time_point start = Clock::now()) : last_(start) {}

  /// Adds the time since the last lap to a stage.
  void lap(std::string_view stage) {
    const Clock::time_point now = Clock::now();
    seconds_of(stage) += std::chrono::duration<double>(now - std::exchange(last_, now)).count();
  }
  /// Adds the result's lifetime to a stage.
  [[nodiscard]] ScopedTimer time(std::string_view stage) { return ScopedTimer(seconds_of(stage)); }
  /// Adds times that were measured elsewhere.
  void add(const std::vector<StageTime>& stages) {
    for (const StageTime& stage : stages) seconds_of(stage.name) += stage.seconds;
  }

  /// In the order in which they first came up.
  std::vector<StageTime> stages() const { return {stages_.begin(), stages_.end()}; }

 private:
  double& seconds_of(std::string_view stage) {
    const auto known = std::find_if(stages_.begin(), stages_.end(), [&](const auto& s) { return s.name == stage; });
    return (known != stages_.end() ? *known : stages_.emplace_back(StageTime{std::string(stage)})).seconds;
  }

  Clock::time_point last_;
  std::deque<StageTime> stages_;  ///< A running ScopedTimer refers into it.
};

inline double total_seconds(const std::vector<StageTime>& stages) {
  double total = 0;
  for (const StageTime& stage : stages) total += stage.seconds;
  return total;
}

}  // namespace recfourier
