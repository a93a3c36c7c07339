#pragma once

#include "gpu/runtime/cuda_support.hpp"
#include "gpu/runtime/stored_images.hpp"
#include "recfourier/core/projector.hpp"

namespace recfourier::gpu {

/// Converts the images, and moves each one's centre to its first pixel, where a slice has its origin.
void centre_images(const StoredImages& images, int count, float* frames, cudaStream_t stream);

struct ShellJob {
  const float2* images;  ///< Half transforms, back to back.
  const float2* slices;  ///< The same, but divided by the number of pixels.
  Grid frame;
  const std::uint32_t* places;  ///< Those of ShellSamples.
  const std::uint32_t* starts;
  int shells;
  ShellSums* sums;  ///< [image][shell].
};
void sum_shells(const ShellJob& job, int count, cudaStream_t stream);

}  // namespace recfourier::gpu
