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
  /// Something that the user should know, in one line. Result::notices repeats them.
  virtual void notice(std::string_view /*line*/) {}
  /// One line of the outcome: a resolution, the cross-check's difference, a file that was written.
  virtual void outcome(std::string_view /*line*/) {}
  /// Images inserted so far. Each pass over the images counts in `total`.
  virtual void progress(std::size_t /*done*/, std::size_t /*total*/) {}
  /// Called between steps. To cancel, throw: the run cleans up, writes no output and passes the exception on.
  virtual void poll() {}
  /// A reason to think that the map is wrong, with its cure, in one line. Result::warnings repeats them.
  virtual void warning(std::string_view line) { notice(line); }
};

}  // namespace recfourier
