#pragma once

#include <cstddef>
#include <span>

#include "metadata/reading/set_builder.hpp"

namespace recfourier::metadata {

/// Warp's flat tilt-series tables have a row for each particle and tilt, and an envelope of exp(+B k² / 4). If the
/// rows read so far are such a table's, gives B RELION's sign. `particle_keys` holds a hash of each row's rlnGroupName.
/// Returns whether they are.
bool negate_warp_bfactors(SetBuilder& builder, std::span<const std::size_t> particle_keys);

}  // namespace recfourier::metadata
