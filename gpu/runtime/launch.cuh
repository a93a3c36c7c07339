#pragma once

#include <utility>

#include "gpu/runtime/cuda_support.hpp"

namespace recfourier::gpu {

inline constexpr int kWarp = 32;
inline constexpr unsigned kWholeWarp = 0xFFFFFFFFU;

struct LaunchShape {
  dim3 blocks;
  dim3 threads;
  cudaStream_t stream;
  std::size_t shared_bytes = 0;
  CallSite where = CallSite::here();
};

/// A checked launch.
template <class... Parameters, class... Arguments>
void launch(void (*kernel)(Parameters...), const LaunchShape& shape, Arguments&&... arguments) {
  if (shape.shared_bytes > kPlainSharedBytes) {
    const auto most_bytes = static_cast<int>(shared_bytes_per_multiprocessor() / 2);
    check(cudaFuncSetAttribute(kernel, cudaFuncAttributeMaxDynamicSharedMemorySize, most_bytes), shape.where);
  }
  cudaLaunchConfig_t config{};
  config.gridDim = shape.blocks;
  config.blockDim = shape.threads;
  config.dynamicSmemBytes = shape.shared_bytes;
  config.stream = shape.stream;
  check(cudaLaunchKernelEx(&config, kernel, std::forward<Arguments>(arguments)...), shape.where);
}

/// Joins `value` over a block of Threads threads by join(total, other), in a fixed order.
template <int Threads, class T, class Join>
__device__ T block_reduce(T value, Join join) {
  __shared__ T partial[Threads];
  const int thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  partial[thread] = value;
  for (int half = Threads / 2; half > 0; half /= 2) {
    __syncthreads();
    if (thread < half) join(partial[thread], partial[thread + half]);
  }
  __syncthreads();
  return partial[0];
}

}  // namespace recfourier::gpu
