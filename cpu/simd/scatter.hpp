#pragma once

// Insertion from the samples' side. The lanes are the voxels around one sample, so nothing is gathered, and slices
// may be stretched or curved at no cost. BrickShape describes the memory that makes those voxels one vector.

#include "cpu/simd/drain.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE void place(const Placement& placement, Floats px, Floats py, Floats (&position)[3]) {
  RECFOURIER_UNROLL
  for (int axis = 0; axis < 3; ++axis) position[axis] = placement.along_x[axis] * px + placement.along_y[axis] * py;
  if (!placement.curved) return;
  const Floats form = (placement.metric_xx * px + placement.metric_xy * py) * px + placement.metric_yy * py * py;
  RECFOURIER_UNROLL
  for (int axis = 0; axis < 3; ++axis) position[axis] += placement.bend[axis] * form;
}

inline int locate(const Placement& tile_placement, const Tiles& all_tiles, float dx, float dy,
                  const BrickLattice& brick_lattice, int* found, int* bricks) {
  const Placement placement = tile_placement;  // Copies that no store can alias.
  const BrickLattice lattice = brick_lattice;
  const Tiles tiles = all_tiles;
  int count = 0;
  for (int tile = 0; tile < tiles.count; tile += kLanes) {
    Floats position[3];
    place(placement, load(tiles.px + tile) + dx, load(tiles.py + tile) + dy, position);
    Ints brick{};
    Ints inside = lane_numbers() + tile < tiles.count;
    RECFOURIER_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      inside &= (position[axis] >= lattice.low[axis]) & (position[axis] < lattice.high[axis]);
      const Floats index = (position[axis] - lattice.origin[axis]) * lattice.inverse_edge[axis];
      const Floats last = splat(static_cast<float>(lattice.count[axis] - 1));
      brick = brick * lattice.count[axis] + truncated(smaller(larger(index, Floats{}), last));
    }
    const unsigned chosen = lane_bits(inside);
    store_chosen(found + count, lane_numbers() + tile, chosen);
    store_chosen(bricks + count, brick, chosen);
    count += __builtin_popcount(chosen);
  }
  return count;
}

inline constexpr int kGroupTiles = 8;
inline constexpr int kGroupSamples = kGroupTiles * kTileSamples;

/// Some tiles' samples, each measured from the first voxel of its first patch.
struct alignas(64) SampleGroup {
  float x[kGroupSamples];
  float y[kGroupSamples];
  float z[kGroupSamples];
  /// support_sq + rim - x² - y² - (z - plane)² for the first planes.
  float room[4][kGroupSamples];
  float value[3][kGroupSamples];
  int offset[kGroupSamples];
  const float* coming[3 * kGroupTiles];  ///< The cache lines of the next group's samples.
};

/// Fetches the next group a line at a time while this one is spread. All at once, its lines hold up every other load.
RECFOURIER_INLINE void fetch_coming(const SampleGroup& group, std::size_t samples_done) {
  prefetch(group.coming[samples_done * 3 / kTileSamples], 1);
}

/// From a position to its first patch. Patches start at every `Step` voxels in x and y.
template <int Step>
struct PatchFinder {
  RECFOURIER_INLINE PatchFinder(const BrickShape& shape, const int* first_voxel) {
    for (int axis = 0; axis < 3; ++axis) {
      corner[axis] = static_cast<float>(first_voxel[axis]);
      // Where this makes a tie, the voxel that one choice leaves out is beyond the blob.
      bias[axis] = (0.5F * static_cast<float>(shape.taps) - 1) / step(axis) + 0.5F;
      const int last_patch = (shape.starts[axis] - 1) / kSteps[axis];
      last[axis] = static_cast<float>(last_patch);
      stride[axis] = static_cast<float>(shape.stride[axis]);
    }
    const int first_plane = ring_plane(shape, first_voxel[2]);
    planes_to_end = static_cast<float>(shape.extent[2] - first_plane);
    offset_before_end = static_cast<float>(first_plane) * stride[2];
    offset_after_end = -planes_to_end * stride[2];
  }
  static constexpr int kSteps[3] = {Step, Step, 1};
  static constexpr float step(int axis) { return static_cast<float>(kSteps[axis]); }

  /// Returns the patch's offset in the brick, and measures `position` from its first voxel.
  RECFOURIER_INLINE Ints find(Floats (&position)[3]) const {
    Floats offset{};
    RECFOURIER_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      const Floats local = position[axis] - corner[axis];
      // Only samples that the visit leaves out can be outside the brick.
      const Floats patch = rounded(smaller(larger(local * (1 / step(axis)) - bias[axis], Floats{}), splat(last[axis])));
      position[axis] = local - patch * step(axis);
      if (axis == 2) offset = patch < planes_to_end ? splat(offset_before_end) : splat(offset_after_end);
      offset += patch * stride[axis];
    }
    return truncated(offset);
  }

  float corner[3];
  float bias[3];
  float last[3];
  float stride[3];
  float planes_to_end;  ///< Of the ring.
  float offset_before_end;
  float offset_after_end;
};

/// `Planes` of SampleGroup::room are filled.
template <int Planes, int Step>
RECFOURIER_INLINE void prepare_tile(const PatchFinder<Step>& patches, const BlobWindow& blob, const Tiles& tiles,
                                    const Placement& placement, Visit visit, const Spectrum& samples,
                                    SampleGroup& group, int first) {
  RECFOURIER_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Floats position[3];
    place(placement, part_columns() + tiles.px[visit.tile],
          load(tiles.sample_dy + part * kLanes) + tiles.py[visit.tile], position);
    const Ints offset = patches.find(position);
    const int at = first + part * kLanes;
    store(group.offset + at, offset);
    store(group.x + at, position[0]);
    store(group.y + at, position[1]);
    if (Planes == 0) store(group.z + at, position[2]);
    const Floats room = (blob.support_sq + blob.rim) - position[0] * position[0] - position[1] * position[1];
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Planes; ++plane) {
      const Floats dz = position[2] - static_cast<float>(plane);
      store(group.room[plane] + at, room - dz * dz);
    }

    const int only = visit.sample;
    Floats scale = splat(blob.scale);
    if (only != kTileSamples) scale = lane_numbers() + part * kLanes == only ? scale : Floats{};
    const float* values = samples.values + part * kLanes;
    const float* weights = samples.weights + part * kLanes;
    store(group.value[0] + at, load(values) * (scale * placement.weight));
    store(group.value[1] + at, load(values + kTileSamples) * (scale * placement.imaginary_weight));
    store(group.value[2] + at, load(weights) * (scale * placement.weight));
  }
}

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
    const Floats column = part_columns();
    const Floats row = part_rows(part);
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
  const std::ptrdiff_t half = tile_count / 2 * kTileSamples;
  if constexpr (Taps == 3) {
    for (std::ptrdiff_t i = 0; i < half; ++i) {
      fetch_coming(group, 2 * i);
      spread(i, i + half);
      spread(i + half, i + 1);
    }
  } else {
    // It waits longer for a store that it overlaps in part, so all of them do.
    std::size_t done = 0;
    for (int sample = 0; sample < kTileSamples; ++sample) {
      for (std::ptrdiff_t i = sample; i < 2 * half; i += kTileSamples) {
        fetch_coming(group, done++);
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
  for (int step = 0; step < tile_count * kTileSamples; ++step) {
    fetch_coming(group, step);
    const int i = step % tile_count * kTileSamples + step / tile_count;
    const Floats value[3] = {splat(group.value[0][i]), splat(group.value[1][i]), splat(group.value[2][i])};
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

/// The samples of the next visits, which lie far apart in memory. A miss in the table of pages holds up the processor
/// for as long as many misses at once do, so the pages are asked for in bursts.
class SampleQueue {
 public:
  static constexpr std::size_t kBurst = 32 * kGroupTiles;

  SampleQueue(const Tiles& tiles, const Placement* placements, const Visit* visits, std::size_t count)
      : tiles_(tiles), placements_(placements), visits_(visits), count_(count) {}

  /// Makes the visits from `first`, a multiple of kGroupTiles, available, and tells `group` of the next ones.
  RECFOURIER_INLINE void advance(std::size_t first, SampleGroup& group) {
    const std::size_t end = smaller(first + 2 * kGroupTiles, count_);
    if (end > known_) look_up();
    for (std::size_t i = 0; i < kGroupTiles; ++i) {
      const Spectrum& next = of(smaller(first + kGroupTiles + i, end - 1));
      group.coming[3 * i] = next.values;
      group.coming[3 * i + 1] = next.values + kTileSamples;
      group.coming[3 * i + 2] = next.weights;
    }
  }

  const Spectrum& of(std::size_t visit) const { return samples_[visit % (2 * kBurst)]; }

 private:
  void look_up() {
    constexpr std::uintptr_t kPageBytes = 4096;
    const float* pages[kBurst];
    std::size_t page_count = 0;
    std::uintptr_t last_page = 0;
    const std::size_t end = smaller(known_ + kBurst, count_);
    for (std::size_t i = known_; i < end; ++i) {
      const Visit visit = visits_[i];
      const Spectrum& spectrum = placements_[visit.placement].spectrum;
      const float* values = spectrum.values + visit.tile * tiles_.value_stride;
      samples_[i % (2 * kBurst)] = {values, spectrum.weights + visit.tile * tiles_.weight_stride};
      const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(values) / kPageBytes;
      pages[page_count] = values;
      page_count += page != last_page ? 1 : 0;
      last_page = page;
    }
    known_ = end;
    for (std::size_t i = 0; i < page_count; ++i) prefetch(pages[i], 1);
    // A placement has a dozen visits or so in a row.
    for (std::size_t i = end; i < smaller(end + kBurst, count_); i += 4) {
      const Placement& placement = placements_[visits_[i].placement];
      __builtin_prefetch(&placement.spectrum);
      __builtin_prefetch(&placement.curved);
      __builtin_prefetch(visits_ + i + kBurst);
    }
  }

  const Tiles tiles_;
  const Placement* placements_;
  const Visit* visits_;
  std::size_t count_;
  std::size_t known_ = 0;
  Spectrum samples_[2 * kBurst];
};

template <int Planes, int Step>
void scatter_groups(Spread spread, const BrickShape shape, const BlobWindow blob, const Tiles tiles,
                    const Placement* placements, const Visit* visits, std::size_t count, const int* corner,
                    float* brick) {
  const PatchFinder<Step> patches(shape, corner);
  SampleQueue queue(tiles, placements, visits, count);
  SampleGroup group;
  for (std::size_t first = 0; first < count; first += kGroupTiles) {
    queue.advance(first, group);
    const int tile_count = static_cast<int>(smaller<std::size_t>(kGroupTiles, count - first + 1)) & ~1;
    for (int i = 0; i < tile_count; ++i) {
      // An odd tile's partner is a copy with no sample.
      const std::size_t at = smaller(first + i, count - 1);
      Visit visit = visits[at];
      if (first + i == count) visit.sample = kTileSamples + 1;
      prepare_tile<Planes>(patches, blob, tiles, placements[visit.placement], visit, queue.of(at), group,
                           i * kTileSamples);
    }
    spread(shape, blob, group, tile_count, brick);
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
