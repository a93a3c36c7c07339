#pragma once

// Gridding the sums again under operators that keep the z axis. Every plane has the same weights, so the lanes are
// planes.

#include "cpu/simd/planes.hpp"
#include "cpu/simd/regrid.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// One voxel of kLanes planes.
struct __attribute__((may_alias)) Pillar {
  Block num;
  Floats den;
};

/// Copies `count` voxels of a row. Lane i takes those that are `offsets[i]` further on, or zeros if that is negative.
RECFOURIER_INLINE void load_pillars(const float* num, const float* den, const std::ptrdiff_t (&offsets)[kLanes],
                                    int count, Pillar* out) {
  for (int x = 0; x < count; x += kLanes / 2) {
    transpose(
        [&](int i) { return offsets[i] < 0 ? Floats{} : load_first(num + 2 * (offsets[i] + x), 2 * (count - x)); },
        [&](int i, Floats part) { part_of(out[x + i / 2].num, i % 2) = part; });
  }
  for (int x = 0; x < count; x += kLanes) {
    transpose([&](int i) { return offsets[i] < 0 ? Floats{} : load_first(den + offsets[i] + x, count - x); },
              [&](int i, Floats weights) { out[x + i].den = weights; });
  }
}

/// The sum of 4 × 4 pillars with a patch's weights.
RECFOURIER_INLINE Pillar weighted_sum(const Patch& patch, const Pillar* first) {
  float weights[kTileSamples];
  __builtin_memcpy(weights, patch.weights, sizeof weights);
  const float* stored = opaque(weights);  // Broadcasts from memory are cheaper than shuffles.
  Pillar halves[2] = {};
  RECFOURIER_UNROLL
  for (int i = 0; i < kTileSamples; ++i) {
    const Pillar& pillar = first[i / kTileEdge * kFlatSourceEdge + i % kTileEdge];
    halves[i % 2].num = halves[i % 2].num + pillar.num * stored[i];
    halves[i % 2].den += pillar.den * stored[i];
  }
  return {halves[0].num + halves[1].num, halves[0].den + halves[1].den};
}

/// Up to kLanes planes of a block, and their totals.
class FlatBlock {
 public:
  FlatBlock(const RegridSource& source, const int* corner, const int* count, int first_plane, float* scratch)
      : source_(source),
        corner_{corner[0], corner[1], corner[2] + first_plane},
        count_{count[0], count[1], smaller(count[2] - first_plane, kLanes)},
        totals_(reinterpret_cast<Pillar*>(scratch)),
        window_(totals_ + kFlatEdge * kFlatEdge) {}

  void add(const RegridTurn turn, const float* phases) {
    const int direction = turn.rows[2][2] > 0 ? 1 : -1;
    const std::ptrdiff_t row_voxels = source_.size / 2 + 1;
    std::ptrdiff_t offsets[kLanes];
    Block phase{};
    bool any = false;
    for (int i = 0; i < kLanes; ++i) {
      const int plane = direction * (corner_[2] + i) - source_.first_z;
      const bool held = i < count_[2] && plane >= 0 && plane <= source_.last_z - source_.first_z;
      offsets[i] = held ? plane * row_voxels * source_.size : -1;
      phase.re[i] = held ? phases[2 * plane] : 0;
      phase.im[i] = held ? phases[2 * plane + 1] : 0;
      any = any || held;
    }
    int low[2];
    int high[2];
    if (!any || !find_window(turn, low, high)) return;
    if (empty_) __builtin_memset(static_cast<void*>(totals_), 0, sizeof(Pillar) * kFlatEdge * kFlatEdge);
    empty_ = false;
    for (int y = low[1]; y < high[1]; ++y) {
      const std::ptrdiff_t at = (y + source_.size / 2) * row_voxels + low[0];
      load_pillars(source_.num + 2 * at, source_.den + at, offsets, high[0] - low[0],
                   window_ + (y - low[1]) * kFlatSourceEdge);
    }
    for (int y = 0; y < count_[1]; ++y) add_row(turn, phase, low, y);
  }

  /// `num` and `den` are at the first voxel of these planes.
  void write(const SumsWindow& sums, float* num, float* den) const {
    for (int y = 0; y < count_[1] && !empty_; ++y) {
      Pillar* row = totals_ + y * kFlatEdge;
      for (int x = 0; x < count_[0]; ++x) {
        const Ints kz = lane_numbers() + corner_[2];
        const int across_sq = (corner_[0] + x) * (corner_[0] + x) + (corner_[1] + y) * (corner_[1] + y);
        const Floats kept = kz * kz + across_sq <= source_.window.radius_sq ? splat(1) : Floats{};
        row[x] = {row[x].num * kept, row[x].den * kept};
      }
      const auto at = [&](int x, int plane) { return plane * sums.plane_voxels + y * sums.row_voxels + x; };
      for (int x = 0; x < count_[0]; x += kLanes / 2) {
        transpose([&](int i) { return part_of(row[x + i / 2].num, i % 2); },
                  [&](int i, Floats pairs) {
                    if (i < count_[2]) add_first(num + 2 * at(x, i), pairs, 2 * (count_[0] - x));
                  });
      }
      for (int x = 0; x < count_[0]; x += kLanes) {
        transpose([&](int i) { return row[x + i].den; },
                  [&](int i, Floats weights) {
                    if (i < count_[2]) add_first(den + at(x, i), weights, count_[0] - x);
                  });
      }
    }
  }

 private:
  /// The part of the source's planes that the block takes from. False if there is none.
  bool find_window(const RegridTurn& turn, int (&low)[2], int (&high)[2]) const {
    constexpr float kSlackVoxels = 0.01F;  // For rounding.
    const int reach = (source_.size - 1) / 2;
    for (int axis = 0; axis < 2; ++axis) {
      float least = -kSlackVoxels;
      float most = kSlackVoxels;
      for (int i = 0; i < 2; ++i) {
        const float first = turn.rows[axis][i] * static_cast<float>(corner_[i]);
        const float last = turn.rows[axis][i] * static_cast<float>(corner_[i] + count_[i] - 1);
        least += smaller(first, last);
        most += larger(first, last);
      }
      if (axis == 0 && most < -0.5F * kRegridTaps) return false;
      low[axis] = first_tap(least, axis == 0 ? 0 : -reach, reach);
      high[axis] = first_tap(most, axis == 0 ? 0 : -reach, reach) + kRegridTaps;
    }
    return true;
  }

  RECFOURIER_INLINE void add_row(const RegridTurn& turn, Block phase, const int (&low)[2], int y) const {
    const RegridSource source = source_;
    const int nearest_kz = larger(corner_[2], smaller(0, corner_[2] + count_[2] - 1));
    float start[3];
    int first = 0;
    int last = 0;
    find_run(source, turn, corner_[1] + y, nearest_kz, start, first, last);
    for (int kx = larger(first, corner_[0]); kx <= smaller(last, corner_[0] + count_[0] - 1); ++kx) {
      Patch patch(source, start[0] + turn.rows[0][0] * static_cast<float>(kx),
                  start[1] + turn.rows[1][0] * static_cast<float>(kx));
      patch.weigh(source.window, 0);
      const Pillar sum = weighted_sum(patch, window_ + (patch.y - low[1]) * kFlatSourceEdge + (patch.x - low[0]));
      const Block value = times(sum.num, phase);
      Pillar& total = totals_[y * kFlatEdge + kx - corner_[0]];
      total.num.re += value.re;
      total.num.im += turn.imaginary_sign * value.im;
      total.den += sum.den;
    }
  }

  const RegridSource source_;
  const int corner_[3];
  const int count_[3];
  Pillar* totals_;
  Pillar* window_;
  bool empty_ = true;
};

inline void regrid_flat(const RegridSource& source, const RegridTurn* turns, const float* phases, int turn_count,
                        const int* corner, const SumsWindow& sums, float* scratch) {
  const std::ptrdiff_t phase_floats = 2 * (source.last_z - source.first_z + 1);
  for (int plane = 0; plane < sums.count[2]; plane += kLanes) {
    FlatBlock block(source, corner, sums.count, plane, scratch);
    for (int i = 0; i < turn_count; ++i) block.add(turns[i], phases + i * phase_floats);
    block.write(sums, sums.num + 2 * plane * sums.plane_voxels, sums.den + plane * sums.plane_voxels);
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
