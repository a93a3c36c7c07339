#pragma once

// The vectorised twin of core/levels.hpp.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

inline PixelTotals pixel_totals(const float* pixels, const float* mask, int count) {
  constexpr int kRunPixels = 64 * kLanes;  // Short enough to add up in float32.
  PixelTotals totals{pixels[0], pixels[0], pixels[0], 0, 0, 0};
  const Floats origin = splat(totals.origin);
  Floats least = origin;
  Floats most = origin;
  Doubles sums[3] = {};
  for (int first = 0; first < count; first += kRunPixels) {
    Floats run[3] = {};
    const auto add = [&](Floats value, int at) __attribute__((always_inline)) {
      const Floats excess = value - origin;
      least = smaller(least, value);
      most = larger(most, value);
      run[0] += excess;
      run[1] += excess * excess;
      run[2] += excess * load(mask + at);
    };
    const int end = smaller(first + kRunPixels, count);
    int i = first;
    for (; i + kLanes <= end; i += kLanes) add(load(pixels + i), i);
    if (i < end) add(lane_numbers() < end - i ? load_first(pixels + i, end - i) : origin, i);
    RECFOURIER_UNROLL
    for (int kind = 0; kind < 3; ++kind) sums[kind] += __builtin_convertvector(run[kind], Doubles);
  }
  for (int lane = 0; lane < kLanes; ++lane) {
    totals.minimum = smaller(totals.minimum, least[lane]);
    totals.maximum = larger(totals.maximum, most[lane]);
    totals.sum += sums[0][lane];
    totals.sum_sq += sums[1][lane];
    totals.background_sum += sums[2][lane];
  }
  return totals;
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
