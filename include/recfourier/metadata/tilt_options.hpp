#pragma once

#include <optional>
#include <string>

namespace recfourier::metadata {

/// What only tilt series take (docs/tomography.md).
struct TiltOptions {
  std::string tomograms{};     ///< With this, the table is a project's particles. It replaces an optimisation set's.
  std::string trajectories{};  ///< The same.
  int box_px = 0;              ///< --particle_box, or 0.
  double bin = 0;              ///< 0 if it is not given.
  int hand = 0;                ///< 1 or -1, or 0 for each series' own.
  std::optional<double> max_tilt_deg{};
  std::optional<double> max_dose_per_angstrom2{};
};

}  // namespace recfourier::metadata
