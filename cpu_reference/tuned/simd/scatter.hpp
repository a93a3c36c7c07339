#pragma once

// Insertion from the samples' side. The lanes are the voxels around one sample, so nothing is gathered, and slices
// may be stretched or curved at no cost. BrickShape describes the memory that makes those voxels one vector.

#include "cpu_reference/tuned/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE void place(const Placement& placement, Floats px, Floats py, Floats (&position)[3]) {
  const Floats form = (placement.metric_xx * px + placement.metric_xy * py) * px + placement.metric_yy * py * py;
  RECFOURIER_UNROLL
  for (int axis = 0; axis < 3; ++axis) {
    position[axis] = placement.along_x[axis] * px + (placement.along_y[axis] * py + placement.bend[axis] * form);
  }
}

inline void locate(const Placement& tile_placement, const Tiles& tiles, float dx, float dy,
                   const BrickLattice& brick_lattice, int* bricks) {
  const Placement placement = tile_placement;  // Copies that no store can alias.
  const BrickLattice lattice = brick_lattice;
  for (int tile = 0; tile < tiles.count; tile += kLanes) {
    Floats position[3];
    place(placement, load(tiles.px + tile) + dx, load(tiles.py + tile) + dy, position);
    Ints brick{};
    Ints inside = ~Ints{};
    RECFOURIER_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      inside &= (position[axis] >= lattice.low[axis]) & (position[axis] < lattice.high[axis]);
      const Floats index = (position[axis] - lattice.origin[axis]) * lattice.inverse_edge[axis];
      const Floats last = splat(static_cast<float>(lattice.count[axis] - 1));
      brick = brick * lattice.count[axis] + truncated(smaller(larger(index, Floats{}), last));
    }
    store(bricks + tile, brick | ~inside);
  }
}

inline constexpr int kGroupTiles = 8;
inline constexpr int kGroupSamples = kGroupTiles * kTileSamples;

/// Some tiles' samples, each measured from the first voxel of its first patch.
struct alignas(64) SampleGroup {
  float x[kGroupSamples];
  float y[kGroupSamples];
  float z[kGroupSamples];
  /// support_sq - x² - y² - (z - plane)² for the first planes.
  float room[4][kGroupSamples];
  float value[3][kGroupSamples];
  int offset[kGroupSamples];
};

/// `Planes` of SampleGroup::room are filled, and patches start at every `1 << Shift` voxels.
template <int Planes, int Shift>
RECFOURIER_INLINE void prepare_tile(const BrickShape& shape, const BlobWindow& blob, const Tiles& tiles,
                                    const Placement& placement, Visit visit, const int* corner, SampleGroup& group,
                                    int first) {
  constexpr int kShifts[3] = {Shift, Shift, 0};
  const int tile = visit.tile;
  const float before_first = 0.5F * static_cast<float>(shape.taps) - 1;
  RECFOURIER_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Floats position[3];
    place(placement, part_columns() + tiles.px[tile], part_rows(part) + tiles.py[tile], position);
    Ints offset{};
    RECFOURIER_UNROLL
    for (int axis = 0; axis < 3; ++axis) {
      const int shift = kShifts[axis];
      const Floats local = position[axis] - static_cast<float>(corner[axis]);
      // Only samples that the visit leaves out can be outside the brick.
      const Floats last = splat(static_cast<float>(shape.starts[axis] - 1));
      const Ints patch = truncated(smaller(larger(local - before_first, Floats{}), last)) >> shift;
      position[axis] = local - to_floats(patch << shift);
      offset += patch * shape.stride[axis];
    }
    const int at = first + part * kLanes;
    store(group.offset + at, offset);
    store(group.x + at, position[0]);
    store(group.y + at, position[1]);
    if (Planes == 0) store(group.z + at, position[2]);
    const Floats room = blob.support_sq - position[0] * position[0] - position[1] * position[1];
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Planes; ++plane) {
      const Floats dz = position[2] - static_cast<float>(plane);
      store(group.room[plane] + at, room - dz * dz);
    }

    const int only = visit.sample;
    Floats scale = splat(blob.scale);
    if (only != kTileSamples) scale = lane_numbers() + part * kLanes == only ? scale : Floats{};
    const float* values = placement.spectrum.values + 2 * tile * kTileSamples + part * kLanes;
    const float* weights = placement.spectrum.weights + tile * kTileSamples + part * kLanes;
    store(group.value[0] + at, load(values) * (scale * placement.weight));
    store(group.value[1] + at, load(values + kTileSamples) * (scale * placement.imaginary_weight));
    store(group.value[2] + at, load(weights) * (scale * placement.weight));
  }
}

RECFOURIER_INLINE void add_to_patch(float* patch, int channel_stride, Floats weight, const float (&value)[3]) {
  RECFOURIER_UNROLL
  for (int channel = 0; channel < 3; ++channel) {
    float* at = patch + channel * channel_stride;
    store(at, load(at) + weight * value[channel]);
  }
}

/// For blobs of 3 or 4 taps that a polynomial follows.
template <int Taps, int Degree>
__attribute__((noinline)) void spread_narrow(const BrickShape& shape, const BlobWindow& blob, const SampleGroup& group,
                                             int tile_count, float* brick) {
  Floats monic[Degree];
  RECFOURIER_UNROLL
  for (int i = 0; i < Degree; ++i) monic[i] = splat(blob.monic[i]);
  const std::ptrdiff_t plane_stride = shape.stride[2];
  const int channel_stride = Taps == 3 ? kTileSamples : shape.channel_stride;

  const auto spread = [&](int i) __attribute__((always_inline)) {
    float* patch = brick + group.offset[i];
    const float value[3] = {group.value[0][i], group.value[1][i], group.value[2][i]};
    RECFOURIER_UNROLL
    for (int part = 0; part < kParts; ++part) {
      // -(X - x)² - (Y - y)², but for the terms that `room` holds.
      const Floats column = part_columns();
      const Floats row = part_rows(part);
      const Floats across = 2 * column * group.x[i] + (2 * row * group.y[i] - (column * column + row * row));
      Floats room[Taps];
      Floats weight[Taps];
      RECFOURIER_UNROLL
      for (int plane = 0; plane < Taps; ++plane) {
        room[plane] = across + group.room[plane][i];
        weight[plane] = room[plane] + monic[Degree - 1];
      }
      RECFOURIER_UNROLL
      for (int power = Degree - 2; power >= 0; --power) {
        RECFOURIER_UNROLL
        for (int plane = 0; plane < Taps; ++plane) weight[plane] = weight[plane] * room[plane] + monic[power];
      }
      RECFOURIER_UNROLL
      for (int plane = 0; plane < Taps; ++plane) {
        add_to_patch(patch + plane * plane_stride + part * kLanes, channel_stride,
                     room[plane] > 0 ? weight[plane] : Floats{}, value);
      }
    }
  };

  if constexpr (Taps == 3) {
    for (int i = 0; i < tile_count * kTileSamples; ++i) spread(i);
  } else {
    // Neighbouring samples share rows, and a load that overlaps part of a recent store waits. So tiles take turns.
    for (int sample = 0; sample < kTileSamples; ++sample) {
      for (int tile = 0; tile < tile_count; ++tile) spread(tile * kTileSamples + sample);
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
  for (int step = 0; step < tile_count * kTileSamples; ++step) {
    const int i = step % tile_count * kTileSamples + step / tile_count;
    const float value[3] = {group.value[0][i], group.value[1][i], group.value[2][i]};
    for (int x = 0; x < shape.taps; x += kTileEdge) {
      const Floats dx = part_columns() + (static_cast<float>(x) - group.x[i]);
      for (int y = 0; y < shape.taps; y += kLanes / kTileEdge) {
        const Floats dy = part_rows(0) + (static_cast<float>(y) - group.y[i]);
        float* patch = brick + group.offset[i] + x * shape.stride[0] + y * shape.stride[1];
        for (int z = 0; z < shape.taps; ++z) {
          const float dz = static_cast<float>(z) - group.z[i];
          add_to_patch(patch + z * shape.stride[2], shape.channel_stride,
                       blob_values(blob, dx * dx + dy * dy + dz * dz), value);
        }
      }
    }
  }
}

using Spread = void (*)(const BrickShape&, const BlobWindow&, const SampleGroup&, int, float*);

template <int Taps, int Degree = BlobPolynomial::kMaxDegree>
Spread narrow_spread(int degree) {
  if constexpr (Degree > 1) {
    if (degree < Degree) return narrow_spread<Taps, Degree - 1>(degree);
  }
  return spread_narrow<Taps, Degree>;
}

template <int Planes, int Shift>
void scatter_groups(Spread spread, const BrickShape shape, const BlobWindow blob, const Tiles tiles,
                    const Placement* placements, const Visit* visits, std::size_t count, const int* corner,
                    float* brick) {
  SampleGroup group;
  for (std::size_t first = 0; first < count; first += kGroupTiles) {
    const int tile_count = static_cast<int>(smaller<std::size_t>(kGroupTiles, count - first));
    for (int i = 0; i < tile_count; ++i) {
      const Visit visit = visits[first + i];
      prepare_tile<Planes, Shift>(shape, blob, tiles, placements[visit.placement], visit, corner, group,
                                  i * kTileSamples);
      const Visit next = visits[smaller(first + i + kGroupTiles, count - 1)];
      const Spectrum& spectrum = placements[next.placement].spectrum;
      prefetch(spectrum.values + 2 * next.tile * kTileSamples, 2 * kTileSamples);
      prefetch(spectrum.weights + next.tile * kTileSamples, kTileSamples);
    }
    spread(shape, blob, group, tile_count, brick);
  }
}

inline void scatter(const BrickShape& shape, const BlobWindow& blob, const Tiles& tiles, const Placement* placements,
                    const Visit* visits, std::size_t count, const int* corner, float* brick) {
  if (shape.taps == 3) {
    scatter_groups<3, 1>(narrow_spread<3>(blob.degree), shape, blob, tiles, placements, visits, count, corner, brick);
  } else if (shape.taps == 4 && blob.table == nullptr) {
    scatter_groups<4, 0>(narrow_spread<4>(blob.degree), shape, blob, tiles, placements, visits, count, corner, brick);
  } else {
    scatter_groups<0, 0>(spread_wide, shape, blob, tiles, placements, visits, count, corner, brick);
  }
}

/// Adds up the four copies of the voxels in one row of a brick's plane. `Step` is the distance between patches.
template <int Step>
RECFOURIER_INLINE void fold_row(const BrickShape& shape, const float* plane, int y, float* out, int out_stride) {
  const float* row = plane + y / Step * shape.stride[1] + y % Step * kTileEdge;
  Quad carried[3] = {};
  for (int x = 0; x < shape.extent[0]; x += Step, row += shape.stride[0]) {
    RECFOURIER_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      const float* at = row + channel * shape.channel_stride;
      Quad own = load<Quad>(at);
      if (Step == 2 && y >= 2) own += load<Quad>(at - shape.stride[1] + 2 * kTileEdge);
      carried[channel] = own + shuffle<Step, Step + 1, Step + 2, Step + 3>(carried[channel], Quad{});
      store(out + channel * out_stride + x, carried[channel]);
    }
  }
}

RECFOURIER_INLINE void add_first(float* to, Floats value, int count) {
  store_first(to, load_first(to, count) + value, count);
}

inline void drain(const BrickShape& brick_shape, float* brick, const int* skip, const SumsWindow& sums,
                  float* scratch) {
  const BrickShape shape = brick_shape;
  const int width = shape.extent[0] + kMaxLanes;
  for (int z = 0; z < sums.count[2]; ++z) {
    const float* plane = brick + static_cast<std::size_t>(z + skip[2]) * shape.stride[2];
    // The whole plane is folded first, which gives its stores and the prefetches time to land.
    for (int y = 0; y < sums.count[1]; ++y) {
      const std::size_t at = z * sums.plane_voxels + y * sums.row_voxels;
      prefetch(sums.num + 2 * at, 2 * sums.count[0] + 15);
      prefetch(sums.den + at, sums.count[0] + 15);
      if (shape.taps == 3) {
        fold_row<2>(shape, plane, y + skip[1], scratch + 3 * y * width, width);
      } else {
        fold_row<1>(shape, plane, y + skip[1], scratch + 3 * y * width, width);
      }
    }
    for (int y = 0; y < sums.count[1]; ++y) {
      const float* row = scratch + 3 * y * width + skip[0];
      for (int x = 0; x < sums.count[0]; x += kLanes) {
        const std::size_t at = z * sums.plane_voxels + y * sums.row_voxels + x;
        const int count = sums.count[0] - x;
        const Block value{load(row + x), load(row + width + x)};
        add_first(sums.num + 2 * at, zip<0>(value.re, value.im), 2 * count);
        add_first(sums.num + 2 * at + kLanes, zip<1>(value.re, value.im), 2 * count - kLanes);
        add_first(sums.den + at, load(row + 2 * width + x), count);
      }
    }
  }
  __builtin_memset(brick, 0, sizeof(float) * shape.extent[2] * shape.stride[2]);
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
