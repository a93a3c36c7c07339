#pragma once

#include <cmath>
#include <cstdint>

#include "recfourier/core/grid.hpp"

namespace recfourier {

/// Of one image's stored pixels.
struct ImageLevels {
  std::uint32_t id = 0;  ///< Particle::id.
  float minimum = 0;
  float maximum = 0;
  float mean = 0;
  float standard_deviation = 0;

  RECFOURIER_SHARED bool is_constant() const { return minimum == maximum; }
};

/// What one pass over an image finds. The sums are of differences from `origin`, one of its pixels, so that a large
/// constant level costs no precision.
struct PixelTotals {
  float origin;
  float minimum;
  float maximum;
  double sum;
  double sum_sq;
  double background_sum;  ///< Over the pixels with |x| > N/2.

  /// The extremes show an infinite pixel and the squares a NaN. A sum that merely overflowed is no bad pixel.
  RECFOURIER_SHARED bool is_finite() const { return minimum > -INFINITY && maximum < INFINITY && sum_sq >= 0; }
  RECFOURIER_SHARED ImageLevels levels(std::uint32_t id, int box) const {
    const double mean = sum / (box * box);
    return {id, minimum, maximum, static_cast<float>(origin + mean),
            static_cast<float>(sqrt(fmax(sum_sq / (box * box) - mean * mean, 0.0)))};
  }
  /// The level to subtract: 0 for a count of 0.
  RECFOURIER_SHARED float background(int pixel_count) const {
    return pixel_count == 0 ? 0 : static_cast<float>(origin + background_sum / pixel_count);
  }
};

RECFOURIER_SHARED bool is_background(int row, int column, int box) {
  const int x = column - box / 2;
  const int y = row - box / 2;
  return 4 * (x * x + y * y) > box * box;
}

inline int count_background(int box) {
  int count = 0;
  for (int i = 0; i < box * box; ++i) count += is_background(i / box, i % box, box) ? 1 : 0;
  return count;
}

}  // namespace recfourier
