#pragma once

#include <cstddef>
#include <string_view>

#include "recfourier/core/error.hpp"

namespace recfourier {

/// The run was stopped on request. Observer::poll may throw it.
class Cancelled : public Error {
 public:
  using Error::Error;
};

/// How a run talks to its host. Every call comes on the thread that started the run. This base ignores them all.
class Observer {
 public:
  virtual ~Observer() = default;

  /// One line of what was read and will be applied.
  virtual void summary(std::string_view /*line*/) {}
  /// Something unusual that was assumed or ignored, in one line. Result::notices repeats them.
  virtual void notice(std::string_view /*line*/) {}
  /// The notice that no GPU is usable, which a host that makes many maps may want to show only once.
  virtual void notice_of_cpu(std::string_view line) { notice(line); }
  /// Something was left out, a figure is withheld, or the data are poor. Result::warnings repeats them.
  virtual void warning(std::string_view /*line*/) {}
  /// One line of the outcome: a resolution, the cross-check's difference, a file that was written.
  virtual void outcome(std::string_view /*line*/) {}
  /// Images inserted so far. Each pass over the images counts in `total`.
  virtual void progress(std::size_t /*done*/, std::size_t /*total*/) {}
  /// Called between steps. To cancel, throw: the run cleans up, writes no output and passes the exception on.
  virtual void poll() {}
};

}  // namespace recfourier
