#pragma once

#include <chrono>
#include <string>
#include <string_view>

#include "plugin/pipeline/pipeline.hpp"
#include "plugin/relion/line.hpp"

namespace recfourier::relion {

/// The files through which RELION's pipeline learns how a job ended, and asks it to stop.
/// Outside the pipeline there are none, and it only gives RELION's exit statuses.
class JobControl {
 public:
  /// Makes the folder of an External job, if it is missing, and removes an earlier run's exit mark.
  explicit JobControl(const Line& line);

  /// Throws Cancelled once the pipeline has asked for that.
  void poll();

  // Each returns the exit status.

  /// For the writer, when the outputs have their names.
  int succeed(const Product& product) const;
  /// For any rank. Only the writer polls, and only it knows of an abort.
  int fail(bool is_writer) const;

 private:
  using Clock = std::chrono::steady_clock;

  bool exists(std::string_view name) const;
  int mark(std::string_view name, int status) const;
  void write_nodes(const Product& product) const;

  std::string folder_;  ///< An External job's.
  std::string prefix_;
  bool aborted_ = false;
  Clock::time_point next_look_{};
};

}  // namespace recfourier::relion
