#pragma once

// FFTs of a few neighbouring columns in shared memory. A kernel that pads, transforms and multiplies there moves a
// fraction of the bytes that separate calls of cuFFT would. Sizes that it cannot serve are left to cuFFT.

#include <optional>

#include "gpu/runtime/cuda_support.hpp"

namespace recfourier::gpu {

/// What a kernel needs. Its tile is [size][width], and its block is width × rows threads.
struct TileFft {
  static constexpr int kMostPasses = 12;
  static constexpr int kMostThreads = 512;
  static constexpr int kWideRadix = 16;

  int size = 0;
  int width = 0;
  int rows = 0;
  int passes = 0;
  int radices[kMostPasses] = {};
  const float2* roots = nullptr;  ///< exp(-2πi j / size).
  const int* row_of = nullptr;    ///< Where the forward transform leaves each frequency, from an FFT's order.

  const float2* half_roots =
      nullptr;  ///< If it is wide, the first pass's: exp(-πi j (2r + odd) / size) as [r][j][odd].

  /// Such a plan is for transform_wide() alone.
  __host__ __device__ bool is_wide() const { return half_roots != nullptr; }
  std::size_t tile_bytes() const { return sizeof(float2) * size * width; }
};

class TileFftPlan {
 public:
  /// Nothing if `size` has a prime factor above 7, or the current device has no room for a tile of four columns.
  /// With `may_be_wide`, a multiple of kWideRadix gets a wide plan, whose tile has room for one more column.
  static std::optional<TileFftPlan> make(int size, cudaStream_t stream, bool may_be_wide = false);

  const TileFft& fft() const { return fft_; }

 private:
  TileFft fft_;
  DeviceArray<float2> roots_;
  DeviceArray<float2> half_roots_;
  DeviceArray<int> row_of_;
};

}  // namespace recfourier::gpu
