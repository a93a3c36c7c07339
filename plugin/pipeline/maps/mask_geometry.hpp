#pragma once

#include "recfourier/core/particle.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier {

/// The same field of view in another box, with `centre_angstrom` in its middle. It is trilinear, and 0 outside.
Volume resampled_mask(const Volume& mask, int box, const Vector3& centre_angstrom, int threads);

/// From the box's centre.
Vector3 centre_of_mass_voxels(const Volume& mask);

}  // namespace recfourier
