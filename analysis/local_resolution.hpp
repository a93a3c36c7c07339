#pragma once

// The corrected FSC in soft windows on a lattice, as `relion_postprocess --locres` defines it.

#include <cstddef>
#include <optional>

#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// The settings must have a local spacing. The result's box is 0 if no window fits.
Volume local_resolution(const Volume& half1, const Volume& half2, const ValidationSettings& settings);

/// The most that it takes, with its result.
std::size_t local_resolution_bytes(int box, double voxel_angstrom, const ValidationSettings& settings);

/// Over the voxels where the mask, if it has a box, is above one half. Nothing if no window reaches them.
std::optional<LocalSpread> local_spread(const Volume& resolutions, const Volume& mask);

}  // namespace recfourier::analysis
