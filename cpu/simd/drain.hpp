#pragma once

// From a brick's overlapping patches to the sums.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// With 3 taps, the floats from one of a patch's channels to the next.
inline constexpr int kPairedChannelStride = kLanes == kTileSamples ? kTileSamples : kTileSamples / 2;

/// The place of the plane kz in a brick's ring.
RECFOURIER_INLINE int ring_plane(const BrickShape& shape, int kz) {
  return (kz % shape.extent[2] + shape.extent[2]) % shape.extent[2];
}

/// For whole cache lines. Unlike a call of memset, it costs nothing to start.
RECFOURIER_INLINE void zero_lines(float* begin, const float* end) {
  for (; begin < end; begin = opaque(begin + kLineFloats)) {
    RECFOURIER_UNROLL
    for (int i = 0; i < kLineFloats; i += kLanes) store(begin + i, Floats{});
  }
}

/// The plane kz of a brick, with what ran over the ring's end added to it.
RECFOURIER_INLINE float* whole_plane(const BrickShape& shape, float* brick, int kz) {
  const std::ptrdiff_t place = ring_plane(shape, kz);
  float* plane = brick + place * shape.stride[2];
  float* spare = plane + std::ptrdiff_t{shape.extent[2]} * shape.stride[2];
  for (int i = 0; place < shape.taps - 1 && i < shape.stride[2]; i += kLanes) {
    store(plane + i, load(plane + i) + load(spare + i));
    store(spare + i, Floats{});
  }
  return plane;
}

/// Adds up the four copies of the voxels in one row of a plane, with 4 taps or more.
RECFOURIER_INLINE void fold_row(const BrickShape& shape, const float* plane, int y, float* out, int out_stride) {
  const float* row = plane + y * shape.stride[1];
  Quad carried[3] = {};
  for (int x = 0; x < shape.extent[0]; ++x, row += shape.stride[0]) {
    RECFOURIER_UNROLL
    for (int channel = 0; channel < 3; ++channel) {
      carried[channel] =
          load<Quad>(row + channel * shape.channel_stride) + shuffle<1, 2, 3, 4>(carried[channel], Quad{});
      store(out + channel * out_stride + x, carried[channel]);
    }
  }
}

template <int First, int... Lane>
RECFOURIER_INLINE Floats every_second_pair(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Lane / 2 * 4 + 2 * First + Lane % 2)...>(a, b);
}

/// The last pair of a, and then b.
template <int... Lane>
RECFOURIER_INLINE Floats after_last_pair(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Lane + kLanes - 2)...>(a, b);
}

/// A vector of the stream of floats that has the first two rows of one patch after another.
RECFOURIER_INLINE Floats load_row_pairs(const float* patches, int vector, std::ptrdiff_t above) {
  const float* at = patches + vector * kLanes / 8 * 3 * kPairedChannelStride + vector * kLanes % 8;
#if RECFOURIER_LANES == 16
  const auto halves = [](const float* from) {
    return _mm512_insertf32x8(load(from), _mm256_load_ps(from + 3 * kTileSamples), 1);
  };
  return above == 0 ? halves(at) : halves(at) + halves(at - above + 8);
#else
  static_cast<void>(above);
  return load(at);
#endif
}

/// With 3 taps, adds up the copies of one channel's voxels in the rows y and y + 1, for an even y. It reads and writes
/// on to a multiple of kLanes voxels.
RECFOURIER_INLINE void fold_row_pair(const BrickShape& shape, const float* channel, int y, float* out, int out_stride) {
  const float* patches = channel + y / 2 * shape.stride[1];
  const std::ptrdiff_t above = y > 0 ? shape.stride[1] : 0;
  const LaneSequence lanes;
  Floats carried[2] = {};
  for (int x = 0; x < shape.extent[0]; x += kLanes, patches += kLanes / 2 * shape.stride[0]) {
    Floats in[4];
    RECFOURIER_UNROLL
    for (int i = 0; i < 4; ++i) in[i] = load_row_pairs(patches, i, above);
    // A patch's left pairs are at its own x, and its right pairs at the next patch's.
    const Floats left[2] = {every_second_pair<0>(in[0], in[1], lanes), every_second_pair<0>(in[2], in[3], lanes)};
    const Floats right[2] = {every_second_pair<1>(in[0], in[1], lanes), every_second_pair<1>(in[2], in[3], lanes)};
    const Floats own[2] = {every_second_pair<0>(left[0], left[1], lanes),
                           every_second_pair<1>(left[0], left[1], lanes)};
    const Floats next[2] = {every_second_pair<0>(right[0], right[1], lanes),
                            every_second_pair<1>(right[0], right[1], lanes)};
    RECFOURIER_UNROLL
    for (int row = 0; row < 2; ++row) {
      store(out + row * out_stride + x, own[row] + after_last_pair(carried[row], next[row], lanes));
      carried[row] = next[row];
    }
  }
}

inline void drain(const BrickShape& brick_shape, float* brick, const int* corner, int planes, const int* skip,
                  const SumsWindow& window, float* scratch) {
  const BrickShape shape = brick_shape;  // Copies that no store can alias.
  const SumsWindow sums = window;
  const int width = shape.extent[0] + kMaxLanes;
  const auto opposite_row = [&](int y, int z) {
    return sums.opposite - static_cast<std::ptrdiff_t>(z * sums.plane_voxels + y * sums.row_voxels);
  };
  // The next plane's num comes while this one is folded, and the rest while it is added, so memory is never idle.
  const auto fetch_num = [&](int y, int z) __attribute__((always_inline)) {
    if (y < 0 || z >= sums.count[2]) return;
    prefetch_unaligned(sums.num + 2 * (z * sums.plane_voxels + y * sums.row_voxels), 2 * sums.count[0]);
  };
  const auto fetch_rest = [&](int y, int z) __attribute__((always_inline)) {
    if (z >= sums.count[2]) return;
    prefetch_unaligned(sums.den + z * sums.plane_voxels + y * sums.row_voxels, sums.count[0]);
    if (sums.mirrored == 0) return;
    prefetch_unaligned(sums.num + 2 * opposite_row(y, z), 2 * sums.mirrored);
    prefetch_unaligned(sums.den + opposite_row(y, z), sums.mirrored);
  };
  // One line of every row of a plane, so that the misses in the table of pages overlap.
  const auto fetch_pages = [&](int z) __attribute__((always_inline)) {
    for (int y = 0; y < sums.count[1] && z < sums.count[2]; y += 2) {
      const std::size_t at = z * sums.plane_voxels + y * sums.row_voxels;
      prefetch(sums.num + 2 * at, 1);
      prefetch(sums.den + at, 1);
    }
  };
  for (int z = 0; z < sums.count[2]; ++z) fetch_pages(z);
  for (int z = -skip[2]; z < planes - skip[2]; ++z) {
    float* plane = whole_plane(shape, brick, corner[2] + skip[2] + z);
    float* zeroed = plane;
    const bool wanted = z >= 0 && z < sums.count[2];
    for (int y = 0; wanted && y < skip[1] + sums.count[1]; ++y) {
      fetch_num(y - skip[1], z + 1);
      float* out = scratch + 3 * y * width;
      if (shape.taps != 3) {
        fold_row(shape, plane, y, out, width);
      } else if (y % 2 == 0) {
        for (int channel = 0; channel < 3; ++channel) {
          fold_row_pair(shape, plane + channel * kPairedChannelStride, y, out + channel * width, 3 * width);
        }
        // The patches before these are done with, and still in the first-level cache.
        float* patches = plane + y / 2 * shape.stride[1];
        zero_lines(zeroed, patches);
        zeroed = patches;
      }
    }
    zero_lines(zeroed, plane + shape.stride[2]);
    if (!wanted) continue;
    for (int y = 0; y < sums.count[1]; ++y) {
      fetch_rest(y, z + 1);
      const float* row = scratch + 3 * (y + skip[1]) * width + skip[0];
      for (int x = 0; x < sums.count[0]; x += kLanes) {
        const std::size_t at = z * sums.plane_voxels + y * sums.row_voxels + x;
        const int count = sums.count[0] - x;
        const Block value{load(row + x), load(row + width + x)};
        add_first(sums.num + 2 * at, zip<0>(value.re, value.im), 2 * count);
        add_first(sums.num + 2 * at + kLanes, zip<1>(value.re, value.im), 2 * count - kLanes);
        add_first(sums.den + at, load(row + 2 * width + x), count);
      }
      const std::ptrdiff_t opposite = opposite_row(y, z);
      for (int x = 0; x < sums.mirrored; ++x) {
        sums.num[2 * (opposite + x)] += row[-x];
        sums.num[2 * (opposite + x) + 1] -= row[width - x];
        sums.den[opposite + x] += row[2 * width - x];
      }
    }
  }
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
