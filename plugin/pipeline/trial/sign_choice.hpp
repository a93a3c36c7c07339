#pragma once

// --odd_aberrations auto and --ewald auto.

#include <array>

#include "plugin/pipeline/trial/drawing.hpp"
#include "plugin/pipeline/trial/findings.hpp"

namespace recfourier {

struct Signs {
  /// For tables whose format has a confirmed sign, [1], and for the others, [0].
  std::array<bool, 2> odd_reversed{};
  bool negative_curvature = false;
};

/// Those that the options leave open. The others stay false.
Signs choose_signs(const metadata::ProjectionSet& set, const Selection& selection, const Plan& plan,
                   const Options& options, Findings& findings, Observer& observer);

/// Changes the optics and the particles, and leaves the options as if the signs had been given.
/// Returns whether a plan that was made before is out of date.
bool apply_signs(const Signs& signs, metadata::ProjectionSet& set, Selection& selection, Options& options);

}  // namespace recfourier
