#pragma once

// Kernels with a thread for each element of some planes.

#include "gpu/finish/volume_kernels.hpp"
#include "gpu/runtime/launch.cuh"

namespace recfourier::gpu {

inline constexpr int kElementThreads = 256;

inline LaunchShape per_element(std::size_t plane_size, int planes, cudaStream_t stream) {
  return {dim3(static_cast<unsigned>(divide_up(plane_size, kElementThreads)), planes), dim3(kElementThreads), stream};
}

/// This thread's place in such a launch, for rows of `row_length`. It is past the end if y is not below the row count.
struct Element {
  __device__ explicit Element(int row_length, unsigned first = 0)
      : in_plane(first + blockIdx.x * kElementThreads + threadIdx.x),
        x(static_cast<int>(in_plane % row_length)),
        y(static_cast<int>(in_plane / row_length)),
        z(static_cast<int>(blockIdx.y)) {}
  unsigned in_plane;
  int x, y, z;
};

__device__ inline float reciprocal(const DeviceDivisor& divisor, float den, int shell) {
  const float total = den + divisor.offset[shell];
  return den > divisor.least_den && total > 0 ? (divisor.lift != nullptr ? den + divisor.lift[shell] : 1) / total : 0;
}

}  // namespace recfourier::gpu
