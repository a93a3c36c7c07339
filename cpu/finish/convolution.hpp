#pragma once

#include <cstddef>

#include "recfourier/core/blob.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {

/// Convolves both sums with the blob, in place: the last step of --fast.
void convolve(Sums& sums, const Blob& blob, int workers);
/// What that takes beside the sums.
std::size_t convolution_bytes(Grid grid, const Blob& blob);

}  // namespace recfourier::cpu
