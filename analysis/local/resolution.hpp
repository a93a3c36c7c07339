#pragma once

// The map of local resolution.

#include <optional>

#include "analysis/local/windows.hpp"

namespace recfourier::analysis {

/// In angstroms, and 0 where no window reaches.
Volume local_resolution(const LocalFscs& local, double voxel_angstrom, int threads);

/// Over the voxels where the mask, if it has a box, is above one half. Nothing if no window reaches them.
std::optional<LocalSpread> local_spread(const Volume& resolutions, const Volume& mask);

}  // namespace recfourier::analysis
