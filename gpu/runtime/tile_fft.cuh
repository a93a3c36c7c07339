#pragma once

// The forward transform decimates in frequency and the inverse in time, so both work in place and neither reorders.

#include "gpu/runtime/launch.cuh"
#include "gpu/runtime/tile_fft.hpp"
#include "recfourier/core/grid.hpp"

namespace recfourier::gpu {

extern __shared__ float2 tile_memory[];

/// This thread's column.
__device__ inline float2& tile_at(const TileFft& fft, int row) { return tile_memory[row * fft.width + threadIdx.x]; }

inline LaunchShape per_tile(const TileFft& fft, std::size_t tiles, cudaStream_t stream,
                            CallSite where = CallSite::here()) {
  return {dim3(tiles), dim3(fft.width, fft.rows), stream, fft.tile_bytes(), where};
}

namespace tile {

/// exp(-2πi j / Radix), from its series, so that the compiler has the numbers.
template <int Radix>
struct Roots {
  __host__ __device__ constexpr Roots() {
    for (int j = 0; j < Radix; ++j) {
      double parts[2] = {};
      double term = 1;
      for (int n = 0; n < 40; term *= -6.283185307179586 * j / Radix / ++n) parts[n % 2] += n % 4 < 2 ? term : -term;
      re[j] = static_cast<float>(parts[0]);
      im[j] = static_cast<float>(parts[1]);
    }
  }
  float re[Radix] = {};
  float im[Radix] = {};
};

/// a · (re + i im), or with the conjugate for an inverse transform.
template <bool Inverse>
__device__ inline float2 turned(float2 a, float re, float im) {
  if (Inverse) im = -im;
  return {a.x * re - a.y * im, a.x * im + a.y * re};
}

template <int Radix, bool Inverse>
__device__ inline void small_transform(float2 (&v)[Radix]) {
  constexpr Roots<Radix> kRoots;
  if constexpr (Radix % 2 == 0) {
    constexpr int kHalf = Radix / 2;
    float2 even[kHalf];
    float2 odd[kHalf];
#pragma unroll
    for (int j = 0; j < kHalf; ++j) {
      even[j] = {v[j].x + v[j + kHalf].x, v[j].y + v[j + kHalf].y};
      const float2 gap{v[j].x - v[j + kHalf].x, v[j].y - v[j + kHalf].y};
      const float2 quarter_turn = Inverse ? float2{-gap.y, gap.x} : float2{gap.y, -gap.x};
      odd[j] = j == 0 ? gap : 4 * j == Radix ? quarter_turn : turned<Inverse>(gap, kRoots.re[j], kRoots.im[j]);
    }
    small_transform<kHalf, Inverse>(even);
    small_transform<kHalf, Inverse>(odd);
#pragma unroll
    for (int k = 0; k < Radix; ++k) v[k] = k % 2 == 0 ? even[k / 2] : odd[k / 2];
  } else {
    float2 sums[Radix];
#pragma unroll
    for (int k = 0; k < Radix; ++k) {
      sums[k] = v[0];
#pragma unroll
      for (int j = 1; j < Radix; ++j) {
        const float2 term = k == 0 ? v[j] : turned<Inverse>(v[j], kRoots.re[j * k % Radix], kRoots.im[j * k % Radix]);
        sums[k] = {sums[k].x + term.x, sums[k].y + term.y};
      }
    }
#pragma unroll
    for (int k = 0; k < Radix; ++k) v[k] = sums[k];
  }
}

/// Splits each transform of Radix · stride rows into Radix of `stride` rows, or joins them.
template <int Radix, bool Inverse>
__device__ void pass(const TileFft& fft, int stride) {
  const int root_step = fft.size / (Radix * stride);
  const float per_stride = 1.0F / static_cast<float>(stride);
  for (int i = static_cast<int>(threadIdx.y); i < fft.size / Radix; i += fft.rows) {
    const int j = i - stride * static_cast<int>((static_cast<float>(i) + 0.5F) * per_stride);  // i % stride
    float2* first = &tile_at(fft, (i - j) * Radix + j);
    float2 v[Radix];
#pragma unroll
    for (int r = 0; r < Radix; ++r) v[r] = first[r * stride * fft.width];
    if (!Inverse) small_transform<Radix, false>(v);
    if (stride > 1) {
#pragma unroll
      for (int r = 1; r < Radix; ++r) {
        const float2 root = __ldg(fft.roots + j * r * root_step);
        v[r] = turned<Inverse>(v[r], root.x, root.y);
      }
    }
    if (Inverse) small_transform<Radix, true>(v);
#pragma unroll
    for (int r = 0; r < Radix; ++r) first[r * stride * fft.width] = v[r];
  }
}

template <bool Inverse>
__device__ void narrow_pass(const TileFft& fft, int radix, int stride) {
  if (radix == 8) pass<8, Inverse>(fft, stride);
  if (radix == 4) pass<4, Inverse>(fft, stride);
  if (radix == 2) pass<2, Inverse>(fft, stride);
  if (radix == 3) pass<3, Inverse>(fft, stride);
  if (radix == 5) pass<5, Inverse>(fft, stride);
  if (radix == 7) pass<7, Inverse>(fft, stride);
}

}  // namespace tile

/// For the whole block, with a barrier at each end. The inverse takes the forward's order of rows, and is not scaled.
template <bool Inverse>
__device__ void transform_tile(const TileFft& fft) {
  int stride = Inverse ? 1 : fft.size;
  for (int i = 0; i < fft.passes; ++i) {
    const int radix = fft.radices[Inverse ? fft.passes - 1 - i : i];
    if (!Inverse) stride /= radix;
    __syncthreads();
    tile::narrow_pass<Inverse>(fft, radix, stride);
    if (Inverse) stride *= radix;
  }
  __syncthreads();
}

/// The forward transform of a wide plan, for the whole block, with a barrier at the end. The first pass takes
/// value_at(j), for j from 0 with the origin at size / 2, straight into registers. In it, this thread is number `rank`
/// of the fft.rows that share `column`. With `odd` the frequencies are k + 1/2, the odd ones of a column padded twice.
template <class ValueAt>
__device__ void transform_wide(const TileFft& fft, int column, int rank, bool odd, const ValueAt& value_at) {
  constexpr int kRadix = TileFft::kWideRadix;
  constexpr tile::Roots<2 * kRadix> kHalfRoots;
  int stride = fft.size / kRadix;
  for (int j = rank; j < stride; j += fft.rows) {
    float2 v[kRadix];
#pragma unroll
    for (int r = 0; r < kRadix; ++r) v[r] = value_at(j + (r + kRadix / 2) % kRadix * stride);
    if (odd) {
#pragma unroll
      for (int r = 1; r < kRadix; ++r) {
        const int root = r < kRadix / 2 ? r : r + kRadix;
        v[r] = tile::turned<false>(v[r], kHalfRoots.re[root], kHalfRoots.im[root]);
      }
    }
    tile::small_transform<kRadix, false>(v);
    const float2* roots = fft.half_roots + (2 * j + (odd ? 1 : 0));
    float2* first = tile_memory + (j * fft.width + column);
#pragma unroll
    for (int r = 0; r < kRadix; ++r) {
      const float2 root = __ldg(roots + 2 * r * stride);
      first[r * stride * fft.width] = tile::turned<false>(v[r], root.x, root.y);
    }
  }
  for (int i = 1; i < fft.passes; ++i) {
    const int radix = fft.radices[i];
    stride /= radix;
    __syncthreads();
    if (radix == kRadix) tile::pass<kRadix, false>(fft, stride);
    tile::narrow_pass<false>(fft, radix, stride);
  }
  __syncthreads();
}

/// Sets this thread's column to value_at(j) for the `count` coordinates j from -(count / 2), and to zero around them.
template <class ValueAt>
__device__ void fill_tile(const TileFft& fft, int count, const ValueAt& value_at) {
  constexpr int kAtOnce = 4;  // Loads in flight.
  const Grid frame{fft.size};
  const int end = count - count / 2;
  for (int first = static_cast<int>(threadIdx.y) - count / 2; first < end; first += kAtOnce * fft.rows) {
    float2 values[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) values[i] = value_at(min(first + i * fft.rows, end - 1));
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      if (first + i * fft.rows < end) tile_at(fft, frame.wrap(first + i * fft.rows)) = values[i];
    }
  }
  for (int row = end + static_cast<int>(threadIdx.y); row < fft.size - count / 2; row += fft.rows)
    tile_at(fft, row) = {0, 0};
}

}  // namespace recfourier::gpu
