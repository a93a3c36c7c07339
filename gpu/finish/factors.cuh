#pragma once

// What the sweeps multiply by, in Fourier space and in real space.

#include "gpu/finish/sweeps.hpp"
#include "gpu/runtime/elements.cuh"

namespace recfourier::gpu {

/// A voxel of the sums.
struct Frequency {
  __device__ int length_sq() const { return kx * kx + ky * ky + z * z; }

  __device__ bool is_beyond_reach(Grid grid) const { return max(kx, -min(ky, z)) > grid.reach(); }

  /// round(|k|). A float's root can be one off in a large grid, and shell s holds s² - s < |k|² <= s² + s.
  __device__ int shell() const {
    const int s = __float2int_rn(sqrtf(static_cast<float>(length_sq())));
    return s + (length_sq() > s * s + s ? 1 : 0) - (s > 0 && length_sq() <= s * s - s ? 1 : 0);
  }

  /// A product, so that sums which overflowed stay NaN and are noticed.
  __device__ float2 divided(const float2* from, const DeviceDivisor& divisor) const {
    if (divisor.offset == nullptr) return *from;
    if (length_sq() > divisor.radius_sq) return {0, 0};
    const float factor = reciprocal(divisor, divisor.den[index], shell());
    return {from->x * factor, from->y * factor};
  }

  /// As Sweeps::filter_along_z() has it, given divisor.den here.
  __device__ float filter(const DeviceDivisor& divisor, bool normal, float den) const {
    if (normal) return den + divisor.offset[shell()];
    return length_sq() > divisor.radius_sq ? 0 : reciprocal(divisor, den, shell());
  }

  std::size_t index = 0;
  int kx = 0, ky = 0, z = 0;
};

__device__ inline float factor_at(DeviceFactor factor, int ring_sq, int z) {
  return (factor.radial == nullptr ? 1 : factor.radial[ring_sq + z * z]) *
         (factor.ring == nullptr ? 1 : factor.ring[ring_sq]);
}

}  // namespace recfourier::gpu
