#pragma once

// The vector types of one instruction set. Each .cpp file in this folder names its own namespace, RECFOURIER_SIMD, and
// its width, RECFOURIER_LANES. Nothing here may call an inline function from another namespace: see kernels.hpp.

#include <cstddef>
#include <utility>

#ifdef __SSE2__
#include <immintrin.h>
#endif

#include "cpu/kernels.hpp"

#define RECFOURIER_INLINE inline __attribute__((always_inline))
#define RECFOURIER_UNROLL _Pragma("GCC unroll 16")

namespace recfourier::cpu::RECFOURIER_SIMD {

inline constexpr int kLanes = RECFOURIER_LANES;

using Floats = float __attribute__((vector_size(kLanes * sizeof(float))));
using Ints = int __attribute__((vector_size(kLanes * sizeof(int))));
using Doubles = double __attribute__((vector_size(kLanes * sizeof(double))));
using Quad = float __attribute__((vector_size(4 * sizeof(float))));

/// One complex number in each lane.
struct __attribute__((may_alias)) Block {
  Block() = default;
  RECFOURIER_INLINE Block(Floats real, Floats imaginary) : re(real), im(imaginary) {}
  // GCC's own copies of a structure that may alias go through memory.
  RECFOURIER_INLINE Block(const Block& other) : re(other.re), im(other.im) {}
  RECFOURIER_INLINE Block& operator=(Block other) {
    re = other.re;
    im = other.im;
    return *this;
  }

  Floats re, im;
};

template <class Vector = Floats, class T>
RECFOURIER_INLINE Vector load(const T* from) {
  Vector value;
  __builtin_memcpy(&value, from, sizeof value);
  return value;
}

template <class Vector, class T>
RECFOURIER_INLINE void store(T* to, Vector value) {
  __builtin_memcpy(to, &value, sizeof value);
}

/// The first `count` floats, and zeros in the other lanes. `count` may be anything.
RECFOURIER_INLINE Floats load_first(const float* from, int count) {
  if (count >= kLanes) return load(from);
  Floats value{};
#if RECFOURIER_LANES == 16
  if (count > 0) value = _mm512_maskz_loadu_ps((1U << count) - 1, from);
#else
  for (int i = 0; i < count; ++i) value[i] = from[i];
#endif
  return value;
}

RECFOURIER_INLINE void store_first(float* to, Floats value, int count) {
  if (count >= kLanes) return store(to, value);
#if RECFOURIER_LANES == 16
  if (count > 0) _mm512_mask_storeu_ps(to, (1U << count) - 1, value);
#else
  for (int i = 0; i < count; ++i) to[i] = value[i];
#endif
}

RECFOURIER_INLINE void add_first(float* to, Floats value, int count) {
  store_first(to, load_first(to, count) + value, count);
}

/// An aligned store that bypasses the cache. Other threads see it after finish_streaming().
RECFOURIER_INLINE void stream(float* to, Floats value) {
#if RECFOURIER_LANES == 16
  _mm512_stream_ps(to, value);
#elif RECFOURIER_LANES == 8
  _mm256_stream_ps(to, value);
#elif defined(__SSE2__)
  _mm_stream_ps(to, value);
#else
  store(to, value);
#endif
}

RECFOURIER_INLINE void finish_streaming() {
#ifdef __SSE2__
  _mm_sfence();
#endif
}

inline constexpr int kLineFloats = 16;

/// For floats that start a cache line. A function that does nothing else must be inlined, or GCC drops the call.
RECFOURIER_INLINE void prefetch(const float* from, int count) {
  for (int i = 0; i < count; i += kLineFloats) __builtin_prefetch(from + i);
}

RECFOURIER_INLINE void prefetch_unaligned(const float* from, int count) { prefetch(from, count + kLineFloats - 1); }

/// The same pointer, in a register of its own: addresses with an index take an instruction more on some processors.
RECFOURIER_INLINE float* opaque(float* pointer) {
  asm("" : "+r"(pointer));
  return pointer;
}

template <class T>
RECFOURIER_INLINE T smaller(T a, T b) {
  return a < b ? a : b;
}

template <class T>
RECFOURIER_INLINE T larger(T a, T b) {
  return a > b ? a : b;
}

// The compiler often misses that these are one instruction.
#if RECFOURIER_LANES == 16
RECFOURIER_INLINE Floats smaller(Floats a, Floats b) { return _mm512_maskz_min_ps(0xFFFF, a, b); }
RECFOURIER_INLINE Floats larger(Floats a, Floats b) { return _mm512_maskz_max_ps(0xFFFF, a, b); }
#elif RECFOURIER_LANES == 8
RECFOURIER_INLINE Floats smaller(Floats a, Floats b) { return _mm256_min_ps(a, b); }
RECFOURIER_INLINE Floats larger(Floats a, Floats b) { return _mm256_max_ps(a, b); }
#endif

RECFOURIER_INLINE Floats splat(float value) { return value - Floats{}; }
/// Two floats, again and again.
RECFOURIER_INLINE Floats splat_pair(const float* pair) {
  using Pairs = std::uint64_t __attribute__((vector_size(sizeof(Floats))));
  return reinterpret_cast<Floats>(Pairs{} | load<std::uint64_t>(pair));
}
RECFOURIER_INLINE Floats to_floats(Ints value) { return __builtin_convertvector(value, Floats); }
RECFOURIER_INLINE Ints truncated(Floats value) { return __builtin_convertvector(value, Ints); }
RECFOURIER_INLINE Floats magnitude(Floats value) { return larger(value, -value); }

/// To the nearest integer, for magnitudes below 2²².
RECFOURIER_INLINE Floats rounded(Floats value) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (value + kNoFraction) - kNoFraction;
}

RECFOURIER_INLINE Floats square_root(Floats value) {
#if RECFOURIER_LANES == 16
  return _mm512_maskz_sqrt_ps(0xFFFF, value);
#elif RECFOURIER_LANES == 8
  return _mm256_sqrt_ps(value);
#else
  for (int i = 0; i < kLanes; ++i) value[i] = __builtin_sqrtf(value[i]);
  return value;
#endif
}

/// Bit i is set where lane i of a comparison's result is.
RECFOURIER_INLINE unsigned lane_bits(Ints mask) {
#if RECFOURIER_LANES == 16
  return _mm512_movepi32_mask(reinterpret_cast<__m512i>(mask));
#elif RECFOURIER_LANES == 8
  return _mm256_movemask_ps(reinterpret_cast<__m256>(mask));
#else
  return (mask[0] & 1) | (mask[1] & 2) | (mask[2] & 4) | (mask[3] & 8);
#endif
}

/// table[index] in each lane, for indices below kLanes.
RECFOURIER_INLINE Floats pick(Floats table, Ints index) {
#if RECFOURIER_LANES == 16
  return _mm512_maskz_permutexvar_ps(0xFFFF, reinterpret_cast<__m512i>(index), table);
#elif RECFOURIER_LANES == 8
  return _mm256_permutevar8x32_ps(table, reinterpret_cast<__m256i>(index));
#else
  return Floats{table[index[0]], table[index[1]], table[index[2]], table[index[3]]};
#endif
}

/// Linear interpolation in a table, at places that are not negative.
RECFOURIER_INLINE Floats interpolate(const float* table, Floats at) {
  const Ints index = truncated(at);
  Floats below{};
  Floats above{};
  for (int i = 0; i < kLanes; ++i) {
    below[i] = table[index[i]];
    above[i] = table[index[i] + 1];
  }
  return below + (at - to_floats(index)) * (above - below);
}

/// Stores the lanes whose bits are set, side by side. It may write a whole vector.
RECFOURIER_INLINE void store_chosen(int* to, Ints value, unsigned bits) {
#if RECFOURIER_LANES == 16
  store(to, _mm512_maskz_compress_epi32(bits, reinterpret_cast<__m512i>(value)));
#else
  if (bits == 0 || bits == (1U << kLanes) - 1) return store(to, value);
  RECFOURIER_UNROLL
  for (int i = 0; i < kLanes; ++i) {
    *to = value[i];
    to += bits >> i & 1;
  }
#endif
}

using LaneSequence = std::make_integer_sequence<int, kLanes>;

template <int... Lane>
RECFOURIER_INLINE Ints lane_numbers(std::integer_sequence<int, Lane...> /*lanes*/) {
  return Ints{Lane...};
}
RECFOURIER_INLINE Ints lane_numbers() { return lane_numbers(LaneSequence{}); }

/// The given lanes of a followed by b.
template <int... Lane, class Vector>
RECFOURIER_INLINE Vector shuffle(Vector a, Vector b) {
#ifdef __clang__
  return __builtin_shufflevector(a, b, Lane...);
#else
  return __builtin_shuffle(a, b, decltype(a < b){Lane...});
#endif
}

template <int Half, int... Lane>
RECFOURIER_INLINE Floats zip(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Half * kLanes / 2 + Lane / 2 + Lane % 2 * kLanes)...>(a, b);
}

/// The first or second half of a0 b0 a1 b1 ...
template <int Half>
RECFOURIER_INLINE Floats zip(Floats a, Floats b) {
  return zip<Half>(a, b, LaneSequence{});
}

template <int... Lane>
RECFOURIER_INLINE Block unzip(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return {shuffle<(2 * Lane)...>(a, b), shuffle<(2 * Lane + 1)...>(a, b)};
}

/// The first `count` of some complex numbers that are stored as pairs.
RECFOURIER_INLINE Block load_pairs(const float* from, int count) {
  return unzip(load_first(from, 2 * count), load_first(from + kLanes, 2 * count - kLanes), LaneSequence{});
}

/// a0 b0 a1 b1 from the first or second half of each group of four lanes, or the same with pairs for `Width` 2.
template <int Width, int Half, int... Lane>
RECFOURIER_INLINE Floats zip_quads(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Lane / 4 * 4 + 2 * Half + (Width == 1 ? Lane % 4 / 2 : Lane % 2) + Lane / Width % 2 * kLanes)...>(a,
                                                                                                                    b);
}

/// The even or the odd groups of four lanes of a, and then those of b.
template <int Odd, int... Lane>
RECFOURIER_INLINE Floats unzip_quads(Floats a, Floats b, std::integer_sequence<int, Lane...> /*lanes*/) {
  return shuffle<(Lane / 4 * 8 + 4 * Odd + Lane % 4)...>(a, b);
}

/// Squares of 4 × 4 first, and then whole groups of four lanes: shuffles that need no table of indices.
RECFOURIER_INLINE void transpose(Floats (&rows)[kLanes]) {
  const LaneSequence lanes;
  RECFOURIER_UNROLL
  for (int i = 0; i < kLanes; i += 4) {
    const Floats low[2] = {zip_quads<1, 0>(rows[i], rows[i + 1], lanes),
                           zip_quads<1, 0>(rows[i + 2], rows[i + 3], lanes)};
    const Floats high[2] = {zip_quads<1, 1>(rows[i], rows[i + 1], lanes),
                            zip_quads<1, 1>(rows[i + 2], rows[i + 3], lanes)};
    rows[i] = zip_quads<2, 0>(low[0], low[1], lanes);
    rows[i + 1] = zip_quads<2, 1>(low[0], low[1], lanes);
    rows[i + 2] = zip_quads<2, 0>(high[0], high[1], lanes);
    rows[i + 3] = zip_quads<2, 1>(high[0], high[1], lanes);
  }
  RECFOURIER_UNROLL
  for (int round = 4; round < kLanes; round *= 2) {
    Floats next[kLanes];
    RECFOURIER_UNROLL
    for (int i = 0; i < kLanes / 2; ++i) {
      const int from = i / 4 * 8 + i % 4;
      next[i] = unzip_quads<0>(rows[from], rows[from + 4], lanes);
      next[i + kLanes / 2] = unzip_quads<1>(rows[from], rows[from + 4], lanes);
    }
    RECFOURIER_UNROLL
    for (int i = 0; i < kLanes; ++i) rows[i] = next[i];
  }
}

// A 4 × 4 tile or patch takes this many vectors.
inline constexpr int kParts = kTileSamples / kLanes;

/// The column and the row of each lane in one part of a tile or patch.
RECFOURIER_INLINE Floats part_columns() { return to_floats(lane_numbers() & 3); }
RECFOURIER_INLINE Floats part_rows(int part) { return to_floats((lane_numbers() + part * kLanes) >> 2); }

/// Four floats from each of a part's rows.
RECFOURIER_INLINE Floats load_rows(const float* const* rows, std::ptrdiff_t offset) {
#if RECFOURIER_LANES == 4
  return load(rows[0] + offset);
#elif RECFOURIER_LANES == 8
  return _mm256_loadu2_m128(rows[1] + offset, rows[0] + offset);
#else
  Floats value = _mm512_maskz_broadcast_f32x4(0xFFFF, load<Quad>(rows[0] + offset));
  RECFOURIER_UNROLL
  for (int i = 1; i < kTileEdge; ++i)
    value = _mm512_mask_broadcast_f32x4(value, 0xF << 4 * i, load<Quad>(rows[i] + offset));
  return value;
#endif
}

RECFOURIER_INLINE Block operator+(Block a, Block b) { return {a.re + b.re, a.im + b.im}; }
RECFOURIER_INLINE Block operator-(Block a) { return {-a.re, -a.im}; }
RECFOURIER_INLINE Block operator-(Block a, Block b) { return {a.re - b.re, a.im - b.im}; }

template <class Factor>
RECFOURIER_INLINE Block operator*(Block a, Factor factor) {
  return {a.re * factor, a.im * factor};
}

template <class Part>
RECFOURIER_INLINE Block times(Block a, Part re, Part im) {
  return {a.re * re - a.im * im, a.re * im + a.im * re};
}

RECFOURIER_INLINE Block times(Block a, Block b) { return times(a, b.re, b.im); }

RECFOURIER_INLINE Block* as_blocks(float* floats) { return reinterpret_cast<Block*>(floats); }
RECFOURIER_INLINE const Block* as_blocks(const float* floats) { return reinterpret_cast<const Block*>(floats); }

}  // namespace recfourier::cpu::RECFOURIER_SIMD
