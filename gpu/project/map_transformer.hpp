#pragma once

#include "gpu/project/projection_kernels.hpp"

namespace recfourier::gpu {

/// Enough frames to keep the device busy for some tenths of a millisecond.
std::size_t batch_images(Grid frame);

/// Writes a map's transform into `spectrum`, whose voxels beyond the grid's reach it leaves alone, and waits for it.
/// `voxels` may be in host or device memory.
void transform_map(const Plan& plan, const float* voxels, float2* spectrum, const Stream& stream);
/// What that takes while it runs.
std::size_t map_transform_bytes(const Plan& plan);

/// An allowance for cuFFT's work area, for so many transforms of P × P points. Sizes with a large prime factor take
/// the most.
std::size_t fft_work_bytes(Grid frame, std::size_t count);

}  // namespace recfourier::gpu
