#pragma once

#include <memory>

#include "gpu/finish/sweeps.hpp"
#include "gpu/runtime/tile_fft.hpp"

namespace recfourier::gpu {

/// One kernel for each axis, which pads, multiplies and crops as it goes, and needs no buffer. A tile's rows are too
/// short for the bus, so this is for arrays on the device. The plan's tables must outlive it.
std::unique_ptr<Sweeps> make_tile_sweeps(const TileFft& fft, cudaStream_t stream);

}  // namespace recfourier::gpu
