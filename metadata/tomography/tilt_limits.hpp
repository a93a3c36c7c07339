#pragma once

#include <cmath>

#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata::tomography {

/// --max_tilt and --max_dose. A tilt at a limit stays, however its table rounded the numbers.
inline bool within_limits(const TiltOptions& options, double angle_deg, double dose_per_angstrom2) {
  constexpr double kRounding = 0.01;
  return std::abs(angle_deg) <= options.max_tilt_deg.value_or(INFINITY) + kRounding &&
         dose_per_angstrom2 <= options.max_dose_per_angstrom2.value_or(INFINITY) + kRounding;
}

}  // namespace recfourier::metadata::tomography
