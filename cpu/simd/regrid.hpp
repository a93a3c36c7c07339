#pragma once

// Gridding the sums again under a symmetry operator. The lanes are the 4 × 4 voxels of one plane around a point.

#include "cpu/simd/samples.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

static_assert(kRegridTaps == kTileEdge);

/// Four floats from each of a part's rows, which are `stride` apart.
RECFOURIER_INLINE Floats load_strided(const float* first, std::ptrdiff_t stride) {
  const float* rows[kLanes / kTileEdge];
  RECFOURIER_UNROLL
  for (int i = 0; i < kLanes / kTileEdge; ++i) rows[i] = first + i * stride;
  return load_rows(rows, 0);
}

/// Within each group of four lanes, two neighbours from `First` on, twice each: the weights of two complex numbers.
template <int First, int... Lane>
RECFOURIER_INLINE Floats doubled(Floats value, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Lane / 4 * 4 + First + Lane % 4 / 2)...>(value, value);
}

/// The sum of a vector's groups of four lanes.
RECFOURIER_INLINE Quad folded(Floats value) {
  Quad quads[kLanes / 4];
  __builtin_memcpy(quads, &value, sizeof value);
  RECFOURIER_UNROLL
  for (int i = 1; i < kLanes / 4; ++i) quads[0] += quads[i];
  return quads[0];
}

/// Narrows [first, last] to where start + step · kx >= 0, or a little less than that.
RECFOURIER_INLINE void keep_positive(float start, float step, int& first, int& last) {
  const float at_first = start + step * static_cast<float>(first);
  const float at_last = start + step * static_cast<float>(last);
  if (at_first < 0 && at_last < 0) {
    last = first - 1;
  } else if (at_first < 0) {
    first = larger(first, static_cast<int>(-start / step));
  } else if (at_last < 0) {
    last = smaller(last, static_cast<int>(-start / step) + 1);
  }
}

/// The first of the 4 voxels around q along an axis. At the grid's edges they slide inwards, and those that they gain
/// are out of the blob's reach.
RECFOURIER_INLINE int first_tap(float q, int low, int high) {
  return larger(low, smaller(static_cast<int>(__builtin_floorf(q)) - 1, high - 3));
}

/// The 4 × 4 voxels of a plane around a point.
struct Patch {
  RECFOURIER_INLINE Patch(const RegridSource& source, float qx, float qy) : row_voxels(source.size / 2 + 1) {
    const int reach = (source.size - 1) / 2;
    x = first_tap(qx, 0, reach);
    y = first_tap(qy, -reach, reach);
    const Floats dx = part_columns() + (static_cast<float>(x) - qx);
    share = part_columns() == static_cast<float>(-x) ? splat(0.5F) : splat(1);
    first = (y + source.size / 2) * row_voxels + x;
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Floats dy = part_rows(part) + (static_cast<float>(y) - qy);
      room[part] = source.window.support_sq - dx * dx - dy * dy;
    }
  }

  /// Sets the weights for a plane at this squared distance.
  RECFOURIER_INLINE void weigh(const RegridWindow& window, float dz_sq) {
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      // Estrin's scheme halves the chain of dependent operations.
      const Floats s = room[part] - dz_sq;
      const Floats s2 = s * s;
      Floats b = splat(window.coefficients[kRegridDegree]);
      RECFOURIER_UNROLL
      for (int i = kRegridDegree - 2; i >= 0; i -= 2)
        b = b * s2 + (window.coefficients[i + 1] * s + window.coefficients[i]);
      weights[part] = s > 0 ? b * share : Floats{};
      left_pairs[part] = doubled<0>(weights[part], LaneSequence{});
      right_pairs[part] = doubled<2>(weights[part], LaneSequence{});
    }
  }

  RECFOURIER_INLINE void gather(const RegridSource& source, int z, Floats& num, Floats& den) const {
    const std::ptrdiff_t plane = (z - source.first_z) * row_voxels * source.size + first;
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const std::ptrdiff_t at = plane + part * (kLanes / kTileEdge) * row_voxels;
      den += weights[part] * load_strided(source.den + at, row_voxels);
      num += left_pairs[part] * load_strided(source.num + 2 * at, 2 * row_voxels) +
             right_pairs[part] * load_strided(source.num + 2 * at + 4, 2 * row_voxels);
    }
  }

  int x, y;
  std::ptrdiff_t row_voxels;
  std::ptrdiff_t first;
  Floats share;
  Floats room[kParts];
  Floats weights[kParts];
  Floats left_pairs[kParts];
  Floats right_pairs[kParts];
};

/// Real part, imaginary part and weight.
RECFOURIER_INLINE Quad totals(Floats num, Floats den) {
  const Quad n = folded(num);
  const Quad d = folded(den);
  const Quad pairs = shuffle<0, 1, 4, 5>(n, d) + shuffle<2, 3, 6, 7>(n, d);
  return Quad{pairs[0], pairs[1], pairs[2] + pairs[3], 0};
}

/// The voxels of a row whose images can touch the source. `start` is the image of kx = 0.
RECFOURIER_INLINE void find_run(const RegridSource& source, const RegridTurn& turn, int ky, int kz, float (&start)[3],
                                int& first, int& last) {
  const int rest_sq = source.window.radius_sq - ky * ky - kz * kz;
  for (int i = 0; i < 3; ++i)
    start[i] = turn.rows[i][1] * static_cast<float>(ky) + turn.rows[i][2] * static_cast<float>(kz);
  first = 0;
  last = rest_sq < 0 ? -1 : smaller((source.size - 1) / 2, static_cast<int>(__builtin_sqrt(rest_sq)));
  if (last >= 0) keep_positive(start[0] + 0.5F * kRegridTaps, turn.rows[0][0], first, last);
}

inline void regrid_solid_row(const RegridSource source, const RegridTurn turn, int ky, int kz, float* num, float* den) {
  constexpr float kRadius = 0.5F * kRegridTaps;
  float start[3];
  int first = 0;
  int last = 0;
  find_run(source, turn, ky, kz, start, first, last);
  if (first <= last)
    keep_positive(start[2] + kRadius - static_cast<float>(source.first_z), turn.rows[2][0], first, last);
  if (first <= last)
    keep_positive(kRadius + static_cast<float>(source.last_z) - start[2], -turn.rows[2][0], first, last);
  for (int kx = first; kx <= last; ++kx) {
    const auto q = [&](int i) { return start[i] + turn.rows[i][0] * static_cast<float>(kx); };
    Patch patch(source, q(0), q(1));
    const int low_z = static_cast<int>(__builtin_floorf(q(2))) - 1;
    Floats values{};
    Floats weights{};
    for (int z = larger(low_z, source.first_z); z <= smaller(low_z + 3, source.last_z); ++z) {
      patch.weigh(source.window, (static_cast<float>(z) - q(2)) * (static_cast<float>(z) - q(2)));
      patch.gather(source, z, values, weights);
    }
    const Quad total = totals(values, weights);
    num[2 * kx] += total[0];
    num[2 * kx + 1] += turn.imaginary_sign * total[1];
    den[kx] += total[2];
  }
}

inline void regrid_flat_row(const RegridSource source, const RegridTurn turn, const float* phases, int ky, int kz,
                            float* num, float* den) {
  const int z = turn.rows[2][2] > 0 ? kz : -kz;
  if (z < source.first_z || z > source.last_z) return;
  const float* phase = phases + 2 * (z - source.first_z);
  float start[3];
  int first = 0;
  int last = 0;
  find_run(source, turn, ky, kz, start, first, last);
  for (int kx = first; kx <= last; ++kx) {
    Patch patch(source, start[0] + turn.rows[0][0] * static_cast<float>(kx),
                start[1] + turn.rows[1][0] * static_cast<float>(kx));
    patch.weigh(source.window, 0);
    Floats values{};
    Floats weights{};
    patch.gather(source, z, values, weights);
    const Quad total = totals(values, weights);
    num[2 * kx] += total[0] * phase[0] - total[1] * phase[1];
    num[2 * kx + 1] += turn.imaginary_sign * (total[1] * phase[0] + total[0] * phase[1]);
    den[kx] += total[2];
  }
}

inline void regrid_row(const RegridSource& source, const RegridTurn& turn, const float* phases, int ky, int kz,
                       float* num, float* den) {
  // Only a helix has phases, and its operators all keep the z axis.
  if (source.window.flat) return regrid_flat_row(source, turn, phases, ky, kz, num, den);
  regrid_solid_row(source, turn, ky, kz, num, den);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
