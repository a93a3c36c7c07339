#pragma once

// Insertion from the samples' side. The lanes are the voxels around one sample, so nothing is gathered, and slices
// may be stretched or curved at no cost. BrickShape describes the memory that makes those voxels one vector.

#include "cpu/simd/sample_groups.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// `values_go_on` says that the caller uses them again.
RECFOURIER_INLINE void add_to_patch(float* patch, int channel_stride, Floats weight, const Floats (&value)[3],
                                    [[maybe_unused]] bool values_go_on = true) {
  RECFOURIER_UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    float* at = patch + channel * channel_stride;
    Floats sum = load(at);
#if RECFOURIER_LANES > 4
    // A product that is added straight from memory overwrites a factor. While both are needed, that takes a copy.
    if (values_go_on && channel < 2) asm("" : "+v"(sum));
#endif
    store(at, sum + weight * value[channel]);
  }
}

/// The blob's values in one part of a sample's patches.
template <int Taps>
struct PartWeights {
  Floats of_plane[Taps];
};

/// For blobs of 3 or 4 taps that a polynomial follows. `tile_count` is even.
template <int Taps, int Degree, bool Centred>
__attribute__((noinline)) void spread_narrow(const BrickShape& shape, const BlobWindow& blob, const SampleGroup& group,
                                             int tile_count, float* brick) {
  constexpr bool kSquares = Degree == kNestedSquares;
  constexpr int kTerms = kSquares ? kSquarings : Centred ? Degree - 1 : Degree;
  Floats monic[kTerms];
  RECFOURIER_UNROLL
  for (int i = 0; i < kTerms; ++i) monic[i] = splat(blob.monic[i]);
  const Floats rim = splat(Centred ? blob.rim : 0);
  const std::ptrdiff_t row_stride = shape.stride[1];
  const std::ptrdiff_t plane_stride = shape.stride[2];
  const int channel_stride = Taps == 3 ? kPairedChannelStride : shape.channel_stride;

  const auto weigh = [&](std::ptrdiff_t i, int part) __attribute__((always_inline)) {
    // -(X - x)² - (Y - y)², but for the terms that `room` holds.
    constexpr float kMiddle = patch_middle(Taps, Taps == 3 ? 2 : 1);
    const Floats column = part_columns() - kMiddle;
    const Floats row = part_rows(part) - kMiddle;
    const Floats across = 2 * row * group.y[i] + (2 * column * group.x[i] - (column * column + row * row));
    Floats room[Taps];
    Floats weight[Taps];
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Taps; ++plane) {
      room[plane] = across + group.room[plane][i];
      weight[plane] = Centred ? room[plane] : room[plane] + monic[kTerms - 1];
    }
    RECFOURIER_UNROLL
    for (int step = Centred ? 0 : 1; step < kTerms; ++step) {
      RECFOURIER_UNROLL
      for (int plane = 0; plane < Taps; ++plane) {
        weight[plane] = kSquares ? weight[plane] * weight[plane] + monic[step]
                                 : weight[plane] * room[plane] + monic[kTerms - 1 - step];
      }
    }
    PartWeights<Taps> weights;
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Taps; ++plane) weights.of_plane[plane] = room[plane] > rim ? weight[plane] : Floats{};
    return weights;
  };
  const auto add = [&](std::ptrdiff_t i, int part, const PartWeights<Taps>& weights) __attribute__((always_inline)) {
    const int first = part * kLanes;
    float* patch = brick + group.offset[i] +
                   (Taps == 3 ? first / kPairedChannelStride * row_stride + first % kPairedChannelStride : first);
    const Floats value[3] = {splat(group.value[0][i]), splat(group.value[1][i]), splat(group.value[2][i])};
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Taps; ++plane, patch += plane_stride) {
      add_to_patch(opaque(patch), channel_stride, weights.of_plane[plane], value, plane + 1 < Taps);
    }
  };
  // Each part's weights are found while those of the part before are added, since their chain of operations is long.
  PartWeights<Taps> weights = weigh(0, 0);
  const auto spread = [&](std::ptrdiff_t i, std::ptrdiff_t next) __attribute__((always_inline)) {
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      const PartWeights<Taps> coming = part + 1 < kParts ? weigh(i, part + 1) : weigh(next, 0);
      add(i, part, weights);
      weights = coming;
    }
  };

  // Neighbouring samples share voxels, and a load waits for a recent store to its place. So tiles take turns.
  const float* const* const lines = group.coming;
  const std::ptrdiff_t half = tile_count / 2 * kTileSamples;
  if constexpr (Taps == 3) {
    for (std::ptrdiff_t i = 0; i < half; ++i) {
      fetch_coming(lines, 2 * i);
      spread(i, i + half);
      spread(i + half, i + 1);
    }
  } else {
    // It waits longer for a store that it overlaps in part, so all of them do.
    std::size_t done = 0;
    for (int sample = 0; sample < kTileSamples; ++sample) {
      for (std::ptrdiff_t i = sample; i < 2 * half; i += kTileSamples) {
        fetch_coming(lines, done++);
        spread(i, i + kTileSamples < 2 * half ? i + kTileSamples : sample + 1);
      }
    }
  }
}

RECFOURIER_INLINE Floats blob_values(const BlobWindow& blob, Floats distance_sq) {
  const Floats room = blob.support_sq - distance_sq;
  Floats weight = splat(1);
  if (blob.table == nullptr) {
    for (int power = blob.degree - 1; power >= 0; --power) weight = weight * room + blob.monic[power];
  } else {
    const auto intervals = static_cast<float>(blob.table_intervals);
    weight = interpolate(blob.table, smaller(distance_sq * (intervals / blob.support_sq), splat(intervals)));
  }
  return room > 0 ? weight : Floats{};
}

/// For any blob.
inline void spread_wide(const BrickShape& shape, const BlobWindow& blob, const SampleGroup& group, int tile_count,
                        float* brick) {
  const float middle = patch_middle(shape.taps, 1);
  for (int step = 0; step < tile_count * kTileSamples; ++step) {
    fetch_coming(group.coming, step);
    const int i = step % tile_count * kTileSamples + step / tile_count;
    const Floats value[3] = {splat(group.value[0][i]), splat(group.value[1][i]), splat(group.value[2][i])};
    for (int x = 0; x < shape.taps; x += kTileEdge) {
      const Floats dx = part_columns() + (static_cast<float>(x) - middle - group.x[i]);
      for (int y = 0; y < shape.taps; y += kLanes / kTileEdge) {
        const Floats dy = part_rows(0) + (static_cast<float>(y) - middle - group.y[i]);
        float* patch = brick + group.offset[i] + x * shape.stride[0] + y * shape.stride[1];
        for (int z = 0; z < shape.taps; ++z) {
          const float dz = static_cast<float>(z) - middle - group.z[i];
          add_to_patch(patch + z * shape.stride[2], shape.channel_stride,
                       blob_values(blob, dx * dx + dy * dy + dz * dz), value);
        }
      }
    }
  }
}

using Spread = void (*)(const BrickShape&, const BlobWindow&, const SampleGroup&, int, float*);

template <int Taps, bool Centred, int Degree = BlobPolynomial::kMaxDegree>
Spread narrow_spread(int degree) {
  if constexpr (Centred) {
    if (degree == kNestedSquares) return spread_narrow<Taps, kNestedSquares, true>;
  }
  if constexpr (Degree > (Centred ? 2 : 1)) {
    if (degree < Degree) return narrow_spread<Taps, Centred, Degree - 1>(degree);
  }
  return spread_narrow<Taps, Degree, Centred>;
}

template <int Planes, int Step>
void scatter_groups(Spread spread, const BrickShape shape, const BlobWindow blob, const Tiles tiles,
                    const Placement* placements, const Visit* visits, std::size_t count, const int* corner,
                    float* brick) {
  const PatchFinder<Step> patches(shape, corner);
  SampleQueue queue(tiles, placements, visits, count);
  SampleGroup group;
  for (std::size_t first = 0; first < count; first += kGroupTiles) {
    const std::size_t tile_count = smaller<std::size_t>(kGroupTiles, count - first);
    const float* const* lines = queue.lines(first);
    group.coming = queue.lines(first + kGroupTiles);
    for (std::size_t i = 0; i < tile_count; ++i) {
      const Visit visit = visits[first + i];
      prepare_tile<Planes>(patches, blob, tiles, placements[visit.placement], visit, lines + 3 * i, group,
                           i * kTileSamples);
    }
    if (tile_count % 2 == 1) add_empty_tile(group, tile_count * kTileSamples);
    spread(shape, blob, group, static_cast<int>(tile_count + tile_count % 2), brick);
  }
}

inline void scatter(const BrickShape& shape, const BlobWindow& blob, const Tiles& tiles, const Placement* placements,
                    const Visit* visits, std::size_t count, const int* corner, float* brick) {
  if (shape.taps == 3) {
    const Spread spread = (blob.rim != 0 ? narrow_spread<3, true> : narrow_spread<3, false>)(blob.degree);
    scatter_groups<3, 2>(spread, shape, blob, tiles, placements, visits, count, corner, brick);
  } else if (shape.taps == 4 && blob.table == nullptr) {
    scatter_groups<4, 1>(narrow_spread<4, false>(blob.degree), shape, blob, tiles, placements, visits, count, corner,
                         brick);
  } else {
    scatter_groups<0, 1>(spread_wide, shape, blob, tiles, placements, visits, count, corner, brick);
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
