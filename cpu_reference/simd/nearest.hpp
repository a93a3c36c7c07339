#pragma once

// Insertion with --fast: the lanes are columns along the slice's axis, and each has one voxel and one sample.

#include "recfourier/cpu_reference/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// ceil(x - 1/2).
RECFOURIER_INLINE Floats nearest_below_tie(Floats x) {
  const Floats near = rounded(x);
  return near - x >= 0.5F ? near - 1 : near;
}

inline void gather_nearest(const Slice& flat_slice, const Tiles& tiles, const Spectrum& spectrum, const int* corner,
                           float* brick) {
  const Slice slice = flat_slice;  // A copy that no store can alias.
  const int along = slice.axis;
  const int fast = along == 0 ? 1 : 0;
  const int slow = along == 2 ? 1 : 2;
  constexpr int kStride[3] = {4, 4 * kNearestEdge, 4 * kNearestEdge * kNearestEdge};
  const auto limit = static_cast<float>(tiles.half_rows * kTileEdge);

  // List the hits before any is used, so that the reads of the spectrum overlap.
  struct Hit {
    int voxel;  ///< Odd where the value is to be conjugated.
    int sample;
  };
  Hit hits[kNearestEdge * kNearestEdge];
  int hit_count = 0;
  for (int j = 0; j < kNearestEdge; ++j) {
    const auto k_slow = static_cast<float>(corner[slow] + j);
    for (int i = 0; i < kNearestEdge; i += kLanes) {
      const Floats k_fast = to_floats(lane_numbers() + (corner[fast] + i));
      const Floats k_along = rounded((slice.n[fast] * k_fast + slice.n[slow] * k_slow) / -slice.n[along]);
      const Ints depth = truncated(k_along) - corner[along];
      const Floats x = slice.u[fast] * k_fast + slice.u[slow] * k_slow + slice.u[along] * k_along;
      const Floats y = slice.v[fast] * k_fast + slice.v[slow] * k_slow + slice.v[along] * k_along;
      const Floats px = nearest_below_tie(magnitude(x));
      const Floats py = nearest_below_tie(x < 0 ? -y : y);
      unsigned lanes = lane_bits((depth >= 0) & (depth < kNearestEdge) & (px < limit) & (py >= -limit) & (py < limit));
      const Ints voxel = (lane_numbers() + i) * kStride[fast] + j * kStride[slow] + depth * kStride[along] - (x < 0);
      const Ints column = truncated(px);
      const Ints row = truncated(py + limit);
      const Ints within = ((row & 3) << 2) + (column & 3);
      const Ints tile_column = column >> 2;
      const Ints tile_row = row >> 2;
      for (; lanes != 0; lanes &= lanes - 1) {
        const int lane = __builtin_ctz(lanes);
        const int* row_start = tiles.row_start + tile_row[lane];
        const int tile = row_start[0] + tile_column[lane];
        hits[hit_count] = {voxel[lane], tile * kTileSamples + within[lane]};
        hit_count += tile < row_start[1] ? 1 : 0;
      }
    }
  }

  const Quad weights[2] = {{slice.weight, slice.weight, slice.weight, 0},
                           {slice.weight, -slice.weight, slice.weight, 0}};
  for (int i = 0; i < hit_count; ++i) {
    const auto [voxel, sample] = hits[i];
    const float* value = spectrum.values + sample + (sample & -kTileSamples);
    float* to = brick + (voxel & ~1);
    store(to, load<Quad>(to) + weights[voxel & 1] * Quad{value[0], value[kTileSamples], spectrum.weights[sample], 0});
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
