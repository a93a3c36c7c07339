#pragma once

// Warp 1's tables, in which each row is one particle in one tilt, with its final pose and defocus.

#include <cstddef>
#include <span>

#include "metadata/reading/set_builder.hpp"

namespace recfourier::metadata::tomography {

/// Tells each row its particle. For use before SetBuilder::end_rows(), once B has
/// RELION's sign. `particle_keys` is by row, and is the same for the rows of a particle.
void group_flat_rows(SetBuilder& builder, std::span<const std::size_t> particle_keys);

/// After that, applies --max_tilt and --max_dose.
void limit_flat_rows(SetBuilder& builder);

}  // namespace recfourier::metadata::tomography
