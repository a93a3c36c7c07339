#pragma once

// Insertion with --fast: the lanes are columns along the slice's axis, and each has one voxel and one sample.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

static_assert(kTileEdge == 4 && kRunTiles == 4, "the shifts below");

/// The voxels of a brick that take a sample from one slice.
struct Hits {
  static constexpr int kRoom = kNearestEdge * kNearestEdge + kLanes;
  static constexpr int kRunShift = 6;

  int count = 0;
  int voxel[kRoom];   ///< Odd where the value is to be conjugated.
  int sample[kRoom];  ///< Its place in its run of tiles, and from kRunShift up that run.
};

/// `slice` is a copy, so that no store can alias it.
RECFOURIER_INLINE void find_hits(const Slice slice, const Tiles& tiles, const int* corner, Hits& hits) {
  const int along = slice.axis;
  const int fast = along == 0 ? 1 : 0;
  const int slow = along == 2 ? 1 : 2;
  const auto reach = static_cast<float>(tiles.reach);
  int count = 0;
  for (int j = 0; j < kNearestEdge; ++j) {
    const auto k_slow = static_cast<float>(corner[slow] + j);
    for (int i = 0; i < kNearestEdge; i += kLanes) {
      const Floats k_fast = to_floats(lane_numbers() + (corner[fast] + i));
      const auto nearest = [&](const SplitForm& form, Floats k_along) {
        const Floats coarse = form.coarse[fast] * k_fast + form.coarse[slow] * k_slow + form.coarse[along] * k_along;
        const Floats fine = form.fine[fast] * k_fast + form.fine[slow] * k_slow + form.fine[along] * k_along;
        const Floats whole = rounded(coarse);
        return whole + rounded((coarse - whole) + fine);
      };
      const Floats k_along = nearest(slice.nearest.crossing, Floats{});
      const Ints depth = truncated(k_along) - corner[along];
      const unsigned in_brick = lane_bits((depth >= 0) & (depth < kNearestEdge));
      if (in_brick == 0) continue;
      const Floats x = nearest(slice.nearest.u, k_along);
      const Floats y = nearest(slice.nearest.v, k_along);
      const Floats near_x = magnitude(x);
      const Floats near_y = x < 0 ? -y : y;
      const Ints in_reach = (near_x <= reach) & (magnitude(near_y) <= reach);
      const Ints px = truncated(near_x) & in_reach;
      const Ints py = truncated(near_y) & in_reach;
      const unsigned chosen = in_brick & lane_bits(in_reach & (px * px + py * py <= tiles.radius_sq));
      const Ints voxel =
          (lane_numbers() + i) * kNearestStride[fast] + j * kNearestStride[slow] + depth * kNearestStride[along];
      const Ints run = (px >> 4) * (2 * tiles.half_rows) + (py >> 2) + tiles.half_rows;
      store_chosen(hits.voxel + count, voxel - (x < 0), chosen);
      store_chosen(hits.sample + count, (run << Hits::kRunShift) + ((px & 12) << 2) + ((py & 3) << 2) + (px & 3),
                   chosen);
      count += __builtin_popcount(chosen);
    }
  }
  hits.count = count;
}

inline void gather_nearest(const Slice& slice, const Tiles& tiles, const Spectrum& spectrum, const int* corner,
                           float* brick) {
  Hits hits;
  find_hits(slice, tiles, corner, hits);
  const int count = hits.count;
  const int* run_start = tiles.run_start;
  const int value_stride = tiles.value_stride;
  const int weight_stride = tiles.weight_stride;
  const auto offset = [](int sample, int stride) { return (sample >> 4) * stride + (sample & 15); };
  const auto [values, weights] = spectrum;
  // Ask for every sample before any is used, so that the reads overlap.
  for (int i = 0; i < count; ++i) {
    const int place = hits.sample[i];
    const int sample = run_start[place >> Hits::kRunShift] * kTileSamples + (place & ((1 << Hits::kRunShift) - 1));
    hits.sample[i] = sample;
    prefetch(values + offset(sample, value_stride), 2 * kTileSamples);
    prefetch(weights + offset(sample, weight_stride), 1);
  }
  const Quad factors[2] = {{slice.weight, slice.weight, slice.weight, 0},
                           {slice.weight, -slice.weight, slice.weight, 0}};
  for (int i = 0; i < count; ++i) {
    const int sample = hits.sample[i];
    const float* value = values + offset(sample, value_stride);
    const float weight = weights[offset(sample, weight_stride)];
    float* to = brick + (hits.voxel[i] & ~1);
    store(to, load<Quad>(to) + factors[hits.voxel[i] & 1] * Quad{value[0], value[kTileSamples], weight, 0});
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
