#pragma once

#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

/// Overwrites planes of a pair of sums with those of another, straight over the bus. Returns false, and does nothing,
/// unless both come from make_backend() or make_finisher() for one device.
bool copy_planes(Finisher& from, int from_sum, Finisher& to, int to_sum, PlaneRange planes);

}  // namespace recfourier::gpu
