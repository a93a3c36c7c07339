#pragma once

// A sample in 64 bits, so that one load fetches it: loads are what limits insertion. The real and imaginary parts keep
// 14 significant bits and the weight 13, with float32's range. That is an error of 3e-5 and 5e-5, which averages out.
//
//   x: real part (22) | weight's exponent and 2 bits (10)        y: weight's other bits (10) | imaginary part (22)
//
// Unpacking masks nothing. Each field is read with the next one's bits as its last, and is rounded with them in mind.

#include <cstdint>

#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier::gpu {

/// The float nearest to `value` whose last `count` bits are `tail`. What is not finite stays so.
__device__ inline std::uint32_t nearest_with_tail(float value, int count, std::uint32_t tail) {
  const std::uint32_t bits = __float_as_uint(value);
  const std::uint32_t magnitude = min(bits & 0x7FFFFFFFU, 0x7FC00000U) + (1U << (count - 1));
  return (bits & 0x80000000U) | (max(magnitude, tail) - tail) >> count << count | tail;
}

__device__ inline uint2 pack(const Sample& sample) {
  const std::uint32_t im = nearest_with_tail(sample.im, 10, 0) >> 10;
  const std::uint32_t weight = nearest_with_tail(sample.weight, 11, im >> 11);
  return {nearest_with_tail(sample.re, 10, weight >> 21 & 0x3FFU), weight >> 11 << 22 | im};
}

__device__ inline Sample unpack(uint2 packed) {
  return {__uint_as_float(packed.x), __uint_as_float(packed.y << 10),
          fabsf(__uint_as_float(__funnelshift_l(packed.y, packed.x, 21)))};
}

}  // namespace recfourier::gpu
