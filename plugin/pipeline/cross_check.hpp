#pragma once

#include <string>

#include "recfourier/core/observer.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/engine/engine.hpp"

namespace recfourier {

struct CrossCheck {
  std::string backend;
  std::size_t particles = 0;
  int cropped_box = 0;        ///< The smaller map that was compared, if memory was short. Else 0.
  SumsDifference difference;  ///< The largest over the devices.
  double tolerance = 0;
  int map_box = 0;
  double map_difference = 0;

  bool passed() const;
};

/// Sums a sample of the particles on each backend of `placement` and on the reference, and compares the sums. Then it
/// does the same at a small box with the symmetry, and compares the finished maps too.
/// The sample is spread over the whole set, and small enough for the reference to take seconds.
CrossCheck cross_check(const Plan& full, const engine::Job& job, const engine::Placement& placement,
                       const engine::EngineOptions& options, Observer& observer);

/// Gives the difference to Observer::outcome, and throws Error if it is above the tolerance.
void announce(const CrossCheck& check, Observer& observer);

}  // namespace recfourier
