#pragma once

// Gridding the sums again under a symmetry operator. The lanes are the 4 × 4 voxels of one plane around a point.

#include "cpu_reference/tuned/simd/samples.hpp"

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

template <bool Moves, bool Flat>
void regrid_run(const RegridSource source, const RegridTurn turn, const float* phases, int ky, int kz, float* num,
                float* den) {
  constexpr float kRadius = 0.5F * kRegridTaps;
  constexpr int kRowsPerPart = kLanes / kTileEdge;
  const int reach = (source.size - 1) / 2;
  const std::ptrdiff_t row_voxels = source.size / 2 + 1;
  const std::ptrdiff_t plane_voxels = row_voxels * source.size;
  const int rest_sq = source.window.radius_sq - ky * ky - kz * kz;
  const int flat_z = turn.rows[2][2] > 0 ? kz : -kz;
  if (rest_sq < 0 || (Flat && (flat_z < source.first_z || flat_z > source.last_z))) return;

  float start[3];
  for (int i = 0; i < 3; ++i)
    start[i] = turn.rows[i][1] * static_cast<float>(ky) + turn.rows[i][2] * static_cast<float>(kz);
  int first = 0;
  int last = smaller(reach, static_cast<int>(__builtin_sqrt(rest_sq)));
  keep_positive(start[0] + kRadius, turn.rows[0][0], first, last);
  keep_positive(start[2] + kRadius - static_cast<float>(source.first_z), turn.rows[2][0], first, last);
  keep_positive(kRadius + static_cast<float>(source.last_z) - start[2], -turn.rows[2][0], first, last);

  Floats coefficients[kRegridDegree + 1];
  for (int i = 0; i <= kRegridDegree; ++i) coefficients[i] = splat(source.window.coefficients[i]);
  const Floats edge_share = part_columns() == 0 ? splat(0.5F) : splat(1);
  for (int kx = first; kx <= last; ++kx) {
    float q[3];
    int corner[3];
    RECFOURIER_UNROLL
    for (int i = 0; i < 3; ++i) {
      q[i] = start[i] + turn.rows[i][0] * static_cast<float>(kx);
      corner[i] = static_cast<int>(__builtin_floorf(q[i])) - 1;
    }
    // At the grid's edges the window slides inwards. The voxels that it gains are out of the blob's reach.
    const int x = larger(0, smaller(corner[0], reach - 3));
    const int y = larger(-reach, smaller(corner[1], reach - 3));
    const Floats dx = part_columns() + (static_cast<float>(x) - q[0]);
    const Floats share = x == 0 ? edge_share : splat(1);
    Floats room[kParts];
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const Floats dy = part_rows(part) + (static_cast<float>(y) - q[1]);
      room[part] = source.window.support_sq - dx * dx - dy * dy;
    }

    Floats by_cosine{};
    Floats by_sine{};
    Floats weights{};
    const int low_z = Flat ? flat_z : larger(corner[2], source.first_z);
    for (int z = low_z; z <= (Flat ? flat_z : smaller(corner[2] + 3, source.last_z)); ++z) {
      const float dz_sq = Flat ? 0 : (static_cast<float>(z) - q[2]) * (static_cast<float>(z) - q[2]);
      if (!Flat && dz_sq >= source.window.support_sq) continue;
      const std::ptrdiff_t plane = (z - source.first_z) * plane_voxels + (y + source.size / 2) * row_voxels + x;
      Floats values{};
      RECFOURIER_UNROLL
      for (int part = 0; part < kParts; ++part) {
        // Estrin's scheme halves the chain of dependent operations.
        const Floats s = room[part] - dz_sq;
        const Floats s2 = s * s;
        Floats b = coefficients[kRegridDegree];
        RECFOURIER_UNROLL
        for (int i = kRegridDegree - 2; i >= 0; i -= 2) b = b * s2 + (coefficients[i + 1] * s + coefficients[i]);
        b = s > 0 ? b : Floats{};
        const std::ptrdiff_t at = plane + part * kRowsPerPart * row_voxels;
        weights += b * load_strided(source.den + at, row_voxels);
        b *= share;
        values += doubled<0>(b, LaneSequence{}) * load_strided(source.num + 2 * at, 2 * row_voxels) +
                  doubled<2>(b, LaneSequence{}) * load_strided(source.num + 2 * at + 4, 2 * row_voxels);
      }
      by_cosine += Moves ? values * phases[2 * (z - source.first_z)] : values;
      if (Moves) by_sine += values * phases[2 * (z - source.first_z) + 1];
    }
    const Quad c = folded(by_cosine);
    const Quad s = folded(by_sine);
    const Quad w = folded(weights * share);
    num[2 * kx] += Moves ? (c[0] + c[2]) - (s[1] + s[3]) : c[0] + c[2];
    num[2 * kx + 1] += turn.imaginary_sign * (Moves ? (c[1] + c[3]) + (s[0] + s[2]) : c[1] + c[3]);
    den[kx] += (w[0] + w[2]) + (w[1] + w[3]);
  }
}

inline void regrid_row(const RegridSource& source, const RegridTurn& turn, const float* phases, int ky, int kz,
                       float* num, float* den) {
  // Only a helix moves copies, and its operators all keep the z axis.
  const auto flat = turn.turns_per_plane != 0 ? regrid_run<true, true> : regrid_run<false, true>;
  (source.window.flat ? flat : regrid_run<false, false>)(source, turn, phases, ky, kz, num, den);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
