#pragma once

// The ways to add up one slice's samples around one voxel.

#include "gpu/insert/brick_kernels.hpp"
#include "gpu/insert/packed_sample.cuh"
#include "recfourier/core/blob_fits.hpp"

namespace recfourier::gpu {

/// Which voxels of a column a slice touches.
enum class Reach { nearest, flat_blob, bent_blob, curved_blob };

/// A voxel as one slice sees it, mirrored so that u lies within the spectrum and its apron.
struct Place {
  float u, v;
  float height;
};

struct Total {
  float re = 0, im = 0, weight = 0;

  __device__ void add(float b, const Sample& sample) {
    re = fmaf(b, sample.re, re);
    im = fmaf(b, sample.im, im);
    weight = fmaf(b, sample.weight, weight);
  }
};

/// Adding 1.5 · 2²³ drops a float's fraction, and its bits then hold the whole number. That spares the slow conversion
/// unit.
inline constexpr float kRoundingShift = 12582912.0F;

/// The whole number nearest to x · factor, in both types.
struct Rounded {
  __device__ explicit Rounded(float x, float factor = 1) {
    const float shifted = fmaf(x, factor, kRoundingShift);
    whole = __float_as_int(shifted) - __float_as_int(kRoundingShift);
    real = __fadd_rn(shifted, -kRoundingShift);
  }
  int whole;
  float real;
};

/// Hides how a pointer was made, or the compiler makes it again in 64-bit arithmetic for every row of taps.
template <class T>
__device__ const T* opaque(const T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

/// The squared length of (x, y) in a slice, in voxels.
__device__ inline float form(const SlicePlane& slice, float x, float y) {
  return fmaf(fmaf(slice.metric_xx, x, slice.metric_xy * y), x, slice.metric_yy * y * y);
}

/// How a bent slice rises along x and y at (u, v).
__device__ inline float2 bend_gradient(const SlicePlane& slice, float u, float v) {
  return {slice.curvature * fmaf(2 * slice.metric_xx, u, slice.metric_xy * v),
          slice.curvature * fmaf(2 * slice.metric_yy, v, slice.metric_xy * u)};
}

/// A voxel's squared distance from the sample that is d away in the slice:
/// height² + x dx + y dy + xx dx² + xy dx dy + yy dy².
struct Falloff {
  float height, x, y, xx, xy, yy;

  __device__ static Falloff flat(const SlicePlane& slice, const Place& place) {
    return {place.height, 0, 0, slice.metric_xx, slice.metric_xy, slice.metric_yy};
  }
};

/// A bent slice near the voxel `near` of one column, in powers of t = c - near.
struct Bend {
  float near;
  float height, rate, turn;  ///< The voxel is h = height + rate t + turn t² above the slice,
  float2 g, g_rate;          ///< whose gradient there is g + g_rate t.

  /// `step` leads from one voxel of the column to the next.
  __device__ Bend(const SlicePlane& slice, float c, const Place& place, const Place& step)
      : near(c), g(bend_gradient(slice, place.u, place.v)), g_rate(bend_gradient(slice, step.u, step.v)) {
    height = fmaf(-0.5F, fmaf(g.x, place.u, g.y * place.v), place.height);
    rate = step.height - fmaf(g.x, step.u, g.y * step.v);
    turn = -0.5F * fmaf(g_rate.x, step.u, g_rate.y * step.v);
  }

  /// The voxel is h - gradient · d - curvature · form(d) above the sample at d. The last term is so small that in the
  /// square it only scales form(d), and the square of the gradient hardly changes along the column.
  __device__ Falloff at(const SlicePlane& slice, float c) const {
    const float t = c - near;
    const float h = fmaf(fmaf(turn, t, rate), t, height);
    const float stretch = fmaf(-2 * slice.curvature, h, 1);
    return {h,
            -2 * h * fmaf(g_rate.x, t, g.x),
            -2 * h * fmaf(g_rate.y, t, g.y),
            fmaf(stretch, slice.metric_xx, g.x * g.x),
            fmaf(stretch, slice.metric_xy, 2 * g.x * g.y),
            fmaf(stretch, slice.metric_yy, g.y * g.y)};
  }
};

enum class Shape { unit, stretched, bent };

/// Adds one sample with the blob as a polynomial in t, short of its `scale`. It is loaded without a branch.
template <int Degree>
__device__ void add_tap(const BrickJob& job, float t, const uint2* place, Total& total) {
  float b = t;
  if constexpr (Degree == kNestedSquares) {
#pragma unroll
    for (int i = 0; i < kSquarings; ++i) b = fmaf(b, b, job.polynomial.coefficients[i]);
  } else {
#pragma unroll
    for (int power = Degree - 2; power >= 0; --power) b = fmaf(b, t, job.polynomial.coefficients[power]);
  }
  const Sample sample = unpack(__ldg(place));
  if (t > job.polynomial.at_edge) total.add(b, sample);
}

/// The nearest row that equals `row` modulo Taps. In this order a warp's lanes want the same few rows at once, and the
/// number of cache lines in each load is what limits the kernel.
template <int Taps>
struct TapRow {
  __device__ TapRow(float v, int row) {
    const float from_row = row == 0 ? v : v - static_cast<float>(row);
    const Rounded cycle(from_row, 1.0F / Taps);
    py = Taps * cycle.whole + row;
    dy = fmaf(cycle.real, Taps, -from_row);
  }
  int py;
  float dy;
};

/// PolynomialGather for the samples with an even px + py, in the folded rows of a checkerboard.
template <int Taps, int Degree, Shape Kind>
struct CheckeredGather {
  using Outer = CheckeredGather<Taps - 1, Degree, Kind>;

  __device__ static Total at(const BrickJob& job, const Falloff& falloff, const uint2* samples, const Place& place) {
    const float above = fmaf(-falloff.height, falloff.height, job.polynomial.at_centre);
    if constexpr (Taps == 3) {
      return around_nearest(job, falloff, above, samples, place);
    } else {
      return by_rows(job, falloff, above, samples, place);
    }
  }

 private:
  /// The polynomial's argument at the sample that is (dx, dy) away, if it is `above` straight under the voxel.
  __device__ static float argument(const Falloff& f, float above, float dx, float dy) {
    if constexpr (Kind == Shape::unit) return fmaf(-dx, dx, fmaf(-dy, dy, above));
    return fmaf(-fmaf(f.xx, dx, fmaf(f.xy, dy, f.x)), dx, fmaf(-fmaf(f.yy, dy, f.y), dy, above));
  }

  /// Every second sample of each row.
  __device__ static Total by_rows(const BrickJob& job, const Falloff& falloff, float above, const uint2* samples,
                                  const Place& place) {
    static_assert(Taps % 2 == 0);
    constexpr int kColumns = Taps / 2;
    Total total;
#pragma unroll
    for (int row = 0; row < Taps; ++row) {
      const TapRow<Taps> y(place.v, row);
      const float from_first = place.u - static_cast<float>(row % 2 + kColumns - 1);
      const Rounded pair(from_first, 0.5F);
      const uint2* first = opaque(samples + ((y.py >> 1) * job.pitch + 2 * pair.whole));
      const float first_dx = fmaf(pair.real, 2, -from_first) - static_cast<float>(kColumns - 1);
#pragma unroll
      for (int column = 0; column < kColumns; ++column) {
        const float t = argument(falloff, above, first_dx + static_cast<float>(2 * column), y.dy);
        add_tap<Degree>(job, t, first + row % 2 + 2 * column, total);
      }
    }
    return total;
  }

  /// Of 3 × 3 samples, the middle one and the corners are kept, or else the other four. Three of them are neighbours in
  /// one folded row. The rest are in the row beyond, where the second tap is out of reach if there are only four.
  __device__ static Total around_nearest(const BrickJob& job, const Falloff& f, float above, const uint2* samples,
                                         const Place& place) {
    const Rounded x(place.u);
    const Rounded y(place.v);
    const float dx = x.real - place.u;
    const float dy = y.real - place.v;
    const bool odd = is_odd(x.whole, y.whole);
    const bool upper = (y.whole & 1) != 0;  // Of the two rows that are folded.
    const float to_mate = upper ? -1.0F : 1.0F;
    const float middle_dy = odd ? dy + to_mate : dy;
    const float sides_dy = odd ? dy : dy + to_mate;
    const float beyond_dx = odd ? dx : dx - 1;
    const int index = (y.whole >> 1) * job.pitch + x.whole;
    const uint2* middle = opaque(samples + index);
    const uint2* beyond = opaque(samples + (index + (upper ? job.pitch : -job.pitch) - (odd ? 0 : 1)));
    Total total;
    add_tap<Degree>(job, argument(f, above, dx, middle_dy), middle, total);
    add_tap<Degree>(job, argument(f, above, dx - 1, sides_dy), middle - 1, total);
    add_tap<Degree>(job, argument(f, above, dx + 1, sides_dy), middle + 1, total);
    add_tap<Degree>(job, argument(f, above, beyond_dx, dy - to_mate), beyond, total);
    add_tap<Degree>(job, argument(f, above, beyond_dx + 2, dy - to_mate), beyond + 2, total);
    return total;
  }
};

/// A fixed number of taps, and the blob as a polynomial. With `Folded` it reads both halves of a checkerboard.
template <int Taps, int Degree, Shape Kind, bool Folded = false>
struct PolynomialGather {
  static constexpr Reach kReach = Kind == Shape::bent ? Reach::bent_blob : Reach::flat_blob;
  /// Enough for a voxel that is job.outer_height or more off the slice.
  using Outer = PolynomialGather<Taps - 1, Degree, Kind, Folded>;
  using BothHalves = PolynomialGather<Taps, Degree, Kind, true>;
  using Checkered = CheckeredGather<Taps, Degree, Kind>;

  __device__ static Total at(const BrickJob& job, const Falloff& falloff, const uint2* samples, const Place& place) {
    constexpr int kBefore = (Taps - 1) / 2;
    const Rounded x(Taps % 2 == 0 ? place.u - 0.5F : place.u);
    const float middle_dx = x.real - place.u;
    // The polynomial's argument, in the middle column of taps and as its fall to the next column, at dy = 0.
    float middle = fmaf(-falloff.height, falloff.height, job.polynomial.at_centre);
    const float middle_slope = fmaf(falloff.xx, middle_dx, falloff.x);
    const float fall = fmaf(falloff.xx, middle_dx + 1, middle_slope);
    const float dy_slope = fmaf(falloff.xy, middle_dx, falloff.y);
    if (Kind != Shape::unit) middle = fmaf(-middle_slope, middle_dx, middle);
    Total total;
#pragma unroll
    for (int row = 0; row < Taps; ++row) {
      const auto [py, dy] = TapRow<Taps>(place.v, row);
      const int index = (Folded ? py >> 1 : py) * job.pitch + x.whole;
      const int half = Folded && is_odd(x.whole, py) ? job.odd_offset : 0;
      const uint2* own = opaque(samples + (index + half));
      const uint2* between = Folded ? opaque(samples + (index + job.odd_offset - half)) : own;
      const float in_row = fmaf(Kind == Shape::unit ? -dy : -fmaf(falloff.yy, dy, dy_slope), dy, middle);
      const float row_fall = fmaf(falloff.xy, dy, fall);
#pragma unroll
      for (int column = -kBefore; column < Taps - kBefore; ++column) {
        const auto i = static_cast<float>(column);
        float t = in_row;
        if constexpr (Kind == Shape::unit) {
          const float dx = column == 0 ? middle_dx : middle_dx + i;
          t = fmaf(-dx, dx, t);
        } else {
          if (column != 0 && column != 1) t = fmaf(i * (1 - i), falloff.xx, t);
          if (column != 0) t = fmaf(-i, row_fall, t);
        }
        add_tap<Degree>(job, t, (column % 2 == 0 ? own : between) + column, total);
      }
    }
    return total;
  }
};

/// Any blob, any number of taps, and strongly curved slices.
struct TableGather {
  static constexpr Reach kReach = Reach::curved_blob;

  __device__ static Total at(const BrickJob& job, const SlicePlane& slice, const uint2* samples, const Place& place) {
    const float half = 0.5F * static_cast<float>(job.taps);
    const int first_x = __float2int_ru(place.u - half);
    const int first_y = __float2int_ru(place.v - half);
    Total total;
    auto y = static_cast<float>(first_y);
    for (int row = 0; row < job.taps; ++row, y += 1) {
      auto x = static_cast<float>(first_x);
      for (int column = 0; column < job.taps; ++column, x += 1) {
        const float height = place.height - slice.curvature * form(slice, x, y);
        const float distance_sq = fmaf(height, height, form(slice, x - place.u, y - place.v));
        if (distance_sq >= job.support_sq) continue;
        // Odd samples this far out are zero, and are not stored.
        if (job.odd_offset != 0 && is_odd(first_x + column, first_y + row) && fmaf(x, x, y * y) > job.odd_rim_sq)
          continue;
        const float position = fmaxf(distance_sq, 0) * job.table_scale;
        const Rounded below(position - 0.5F);
        const float low = __ldg(job.blob_table + below.whole);
        const float b = fmaf(position - below.real, __ldg(job.blob_table + below.whole + 1) - low, low);
        const int index = sample_index(first_x + column, first_y + row, job.pitch, job.odd_offset);
        total.add(b, unpack(__ldg(samples + index)));
      }
    }
    return total;
  }
};

/// --fast: the nearest voxel of a column takes the nearest sample.
struct NearestGather {
  static constexpr Reach kReach = Reach::nearest;

  __device__ static float nearest(const SplitForm& form, float a, float b, float c) {
    const float coarse = form.coarse[0] * a + form.coarse[1] * b + form.coarse[2] * c;
    const float whole = Rounded(coarse).real;
    return whole + Rounded((coarse - whole) + (form.fine[0] * a + form.fine[1] * b + form.fine[2] * c)).real;
  }
};

}  // namespace recfourier::gpu
