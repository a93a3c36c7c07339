#pragma once

#include <memory>

#include "gpu/finish/finish_sizes.hpp"
#include "gpu/finish/sweeps.hpp"

namespace recfourier::gpu {

/// They take little device memory, but some time to make.
struct BlockPlans {
  BlockPlans(const FinishSizes& sizes, cudaStream_t stream);

  FftPlan planes_forward;
  FftPlan planes_inverse;
  FftPlan along_z;
};

/// Copies a block of planes or columns at a time to its buffers, for cuFFT. It serves any size, and arrays in host
/// memory too. The references must outlive it.
std::unique_ptr<Sweeps> make_block_sweeps(const FinishSizes& sizes, const BlockPlans& plans, cudaStream_t stream);

}  // namespace recfourier::gpu
