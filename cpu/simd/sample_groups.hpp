#pragma once

// Where tiles lie among the bricks, and their samples within one, a vector of them at a time.

#include "cpu/simd/drain.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE void place(const Placement& placement, Floats px, Floats py, Floats (&position)[3]) {
  RECFOURIER_UNROLL
  for (int axis = 0; axis < 3; ++axis) position[axis] = placement.along_x[axis] * px + placement.along_y[axis] * py;
  if (!placement.curved) [[likely]]
    return;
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

/// From a patch's first voxel to the middle of the samples that use it, where patches start at every `step` voxels.
RECFOURIER_INLINE constexpr float patch_middle(int taps, int step) {
  return 0.5F * static_cast<float>(taps + step) - 1;
}

/// Some tiles' samples, each measured from the middle of its first patch.
struct alignas(64) SampleGroup {
  float x[kGroupSamples];
  float y[kGroupSamples];
  float z[kGroupSamples];
  /// support_sq + rim - x² - y² - (z - plane)² for the first planes.
  float room[4][kGroupSamples];
  float value[3][kGroupSamples];
  int offset[kGroupSamples];
  const float* const* coming;  ///< The cache lines of the next group's samples.
};

/// Fetches the next group a line at a time while this one is spread. All at once, its lines hold up every other load.
RECFOURIER_INLINE void fetch_coming(const float* const* coming, std::size_t samples_done) {
  constexpr int kSecondLevel = 2;
  __builtin_prefetch(coming[samples_done * 3 / kTileSamples], 0, kSecondLevel);
}

/// From a position to its first patch. Patches start at every `Step` voxels in x and y.
template <int Step>
struct PatchFinder {
  RECFOURIER_INLINE PatchFinder(const BrickShape& shape, const int* first_voxel) {
    for (int axis = 0; axis < 3; ++axis) {
      origin[axis] = static_cast<float>(first_voxel[axis]) + patch_middle(shape.taps, kSteps[axis]);
      stride[axis] = static_cast<float>(shape.stride[axis]);
    }
    const int first_plane = ring_plane(shape, first_voxel[2]);
    planes_to_end = static_cast<float>(shape.extent[2] - first_plane);
    offset_before_end = static_cast<float>(first_plane) * stride[2];
    offset_after_end = -planes_to_end * stride[2];
  }
  static constexpr int kSteps[3] = {Step, Step, 1};

  /// Returns the patch's offset in the brick, and measures `position` from its middle.
  RECFOURIER_INLINE Ints find(Floats (&position)[3]) const {
    Floats offset{};
    RECFOURIER_UNROLL
    for (int axis = 2; axis >= 0; --axis) {
      const auto step = static_cast<float>(kSteps[axis]);
      // In a tie, the voxel that one choice leaves out is beyond the blob.
      const Floats patch = rounded((position[axis] - origin[axis]) * (1 / step));
      position[axis] -= origin[axis] + patch * step;  // Rounded alike in every brick.
      if (axis == 2) offset = patch < planes_to_end ? splat(offset_before_end) : splat(offset_after_end);
      offset += patch * stride[axis];
    }
    return truncated(offset);
  }

  float origin[3];  ///< The middle of the first patch.
  float stride[3];
  float planes_to_end;  ///< Of the ring.
  float offset_before_end;
  float offset_after_end;
};

/// `Planes` of SampleGroup::room are filled. `lines` are those of the tile's samples.
template <int Planes, int Step>
RECFOURIER_INLINE void prepare_tile(const PatchFinder<Step>& patches, const BlobWindow& blob, const Tiles& tiles,
                                    const Placement& placement, Visit visit, const float* const* lines,
                                    SampleGroup& group, std::size_t first) {
  RECFOURIER_UNROLL
  for (int part = 0; part < kParts; ++part) {
    Floats dx = part_columns();
    Floats dy = load(tiles.sample_dy + part * kLanes);
    Floats value[3] = {load(lines[0] + part * kLanes) * placement.weight,
                       load(lines[1] + part * kLanes) * placement.imaginary_weight,
                       load(lines[2] + part * kLanes) * placement.weight};
    if (const int only = visit.sample; only != kTileSamples) [[unlikely]] {
      // The other samples may be outside the brick, so they add zeros at this one's place.
      dx = splat(static_cast<float>(only % kTileEdge));
      dy = splat(tiles.sample_dy[only]);
      RECFOURIER_UNROLL
      for (Floats& channel : value) channel = lane_numbers() + part * kLanes == only ? channel : Floats{};
    }
    const std::size_t at = first + part * kLanes;
    RECFOURIER_UNROLL
    for (int channel = 0; channel < 3; ++channel) store(group.value[channel] + at, value[channel]);

    Floats position[3];
    place(placement, dx + tiles.px[visit.tile], dy + tiles.py[visit.tile], position);
    store(group.offset + at, patches.find(position));
    const auto [x, y, z] = position;
    store(group.x + at, x);
    store(group.y + at, y);
    if (Planes == 0) store(group.z + at, z);
    const Floats room = (blob.support_sq + blob.rim) - x * x - y * y - z * z;
    RECFOURIER_UNROLL
    for (int plane = 0; plane < Planes; ++plane) {
      const float height = static_cast<float>(plane) - patch_middle(Planes, 1);
      store(group.room[plane] + at, height == 0 ? room : (room - height * height) + 2 * height * z);
    }
  }
}

/// An odd tile's partner, which adds zeros to the brick's first patch.
RECFOURIER_INLINE void add_empty_tile(SampleGroup& group, std::size_t first) {
  for (std::size_t at = first; at < first + kTileSamples; at += kLanes) {
    store(group.x + at, Floats{});
    store(group.y + at, Floats{});
    store(group.z + at, Floats{});
    for (float* room : group.room) store(room + at, Floats{});
    for (float* value : group.value) store(value + at, Floats{});
    store(group.offset + at, Ints{});
  }
}

/// The samples of the next visits, which lie far apart in memory.
class SampleQueue {
 public:
  SampleQueue(const Tiles& tiles, const Placement* placements, const Visit* visits, std::size_t count)
      : value_stride_(tiles.value_stride),
        weight_stride_(tiles.weight_stride),
        placements_(placements),
        visits_(visits),
        count_(count) {}

  /// Three for each visit of the group that starts at `first`. Groups are asked for in order, and none is left out.
  RECFOURIER_INLINE const float* const* lines(std::size_t first) {
    if (first >= known_) look_up();
    return lines_ + 3 * (first % (2 * kBurst));
  }

 private:
  /// On an EPYC with AVX2, one miss in the table of pages costs as much as many at once, so pages are asked for in long
  /// bursts. On a Xeon with AVX-512 those cost more than they save.
  static constexpr bool kAsksForPages = kLanes < 16;
  static constexpr std::size_t kBurst = (kAsksForPages ? 32 : 4) * kGroupTiles;
  static constexpr std::size_t kPlacementsAhead = kAsksForPages ? kBurst : 3 * kBurst;

  void look_up() {
    constexpr std::uintptr_t kSmallPageBytes = 4096;
    const float* pages[kBurst];
    std::size_t page_count = 0;
    std::uintptr_t last_page = 0;
    const std::size_t end = smaller(known_ + kBurst, count_);
    const float** line = lines_ + 3 * (known_ % (2 * kBurst));
    for (std::size_t i = known_; i < end; ++i, line += 3) {
      const Visit visit = visits_[i];
      const Spectrum spectrum = placements_[visit.placement].spectrum;
      const float* values = spectrum.values + std::size_t{visit.tile} * value_stride_;
      line[0] = values;
      line[1] = values + kTileSamples;
      line[2] = spectrum.weights + std::size_t{visit.tile} * weight_stride_;
      const std::uintptr_t page = reinterpret_cast<std::uintptr_t>(values) / kSmallPageBytes;
      pages[page_count] = values;
      page_count += kAsksForPages && page != last_page ? 1 : 0;
      last_page = page;
    }
    for (std::size_t i = 0; i < page_count; ++i) prefetch(pages[i], 1);
    // A placement has a dozen visits or so in a row.
    const std::size_t later = known_ + kPlacementsAhead;
    for (std::size_t i = later; i < smaller(later + kBurst, count_); i += 4) {
      const Placement& placement = placements_[visits_[i].placement];
      __builtin_prefetch(&placement.spectrum);
      __builtin_prefetch(&placement.curved);
      __builtin_prefetch(visits_ + i + kPlacementsAhead);
    }
    known_ += kBurst;
  }

  std::size_t value_stride_;
  std::size_t weight_stride_;
  const Placement* placements_;
  const Visit* visits_;
  std::size_t count_;
  std::size_t known_ = 0;
  const float* lines_[2 * kBurst * 3] = {};
};

}  // namespace recfourier::cpu::RECFOURIER_SIMD
