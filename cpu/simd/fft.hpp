#pragma once

// One FFT in each lane, by decimation in frequency and in place. No lane ever meets another, so there is no shuffle.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// a - ib and a + ib.
RECFOURIER_INLINE void cross(Block a, Block b, Block& minus, Block& plus) {
  minus = {a.re + b.im, a.im - b.re};
  plus = {a.re - b.im, a.im + b.re};
}

RECFOURIER_INLINE void butterfly4(Block a, Block b, Block c, Block d, Block* out, int stride) {
  out[0] = (a + c) + (b + d);
  out[2 * stride] = (a + c) - (b + d);
  cross(a - c, b - d, out[stride], out[3 * stride]);
}

/// `sums` and `differences` are those of the points t and t + 4.
RECFOURIER_INLINE void butterfly8(const Block (&sums)[4], const Block (&differences)[4], Block (&y)[8]) {
  constexpr float kHalfRoot2 = 0.70710678118654752F;
  butterfly4(sums[0], sums[1], sums[2], sums[3], y, 2);
  const Block b = differences[1];
  const Block d = differences[3];
  Block even[2];
  cross(differences[0], differences[2], even[0], even[1]);
  const Block b_turned{b.re + b.im, b.im - b.re};  // √2 b exp(-iπ/4)
  const Block d_turned{d.re - d.im, d.re + d.im};  // -√2 d exp(-3iπ/4)
  const Block odd = (b_turned - d_turned) * kHalfRoot2;
  y[1] = even[0] + odd;
  y[5] = even[0] - odd;
  cross(even[1], (b_turned + d_turned) * kHalfRoot2, y[3], y[7]);
}

/// With `Padded`, the middle half of x counts as zero.
template <int Radix, bool Padded>
RECFOURIER_INLINE void butterfly(const Block (&x)[Radix], Block (&y)[Radix], const float* roots) {
  if constexpr (Padded) {
    static_assert(Radix == 8);
    butterfly8({x[0], x[1], x[6], x[7]}, {x[0], x[1], -x[6], -x[7]}, y);
  } else if constexpr (Radix == 2) {
    y[0] = x[0] + x[1];
    y[1] = x[0] - x[1];
  } else if constexpr (Radix == 4) {
    butterfly4(x[0], x[1], x[2], x[3], y, 1);
  } else if constexpr (Radix == 8) {
    butterfly8({x[0] + x[4], x[1] + x[5], x[2] + x[6], x[3] + x[7]},
               {x[0] - x[4], x[1] - x[5], x[2] - x[6], x[3] - x[7]}, y);
  } else {
    // An odd radix: points t and -t share their cosines and sines.
    constexpr int kHalf = Radix / 2;
    y[0] = x[0];
    RECFOURIER_UNROLL
    for (int k = 1; k <= kHalf; ++k) {
      y[0] = y[0] + (x[k] + x[Radix - k]);
      Block cosines = x[0];
      Block sines{};
      RECFOURIER_UNROLL
      for (int t = 1; t <= kHalf; ++t) {
        const float* root = roots + 2 * (k * t % Radix);
        cosines = cosines + (x[t] + x[Radix - t]) * root[0];
        sines = sines + (x[t] - x[Radix - t]) * root[1];
      }
      cross(cosines, sines, y[Radix - k], y[k]);
    }
  }
}

template <int Radix, bool Padded, bool Twiddled>
RECFOURIER_INLINE void butterfly_at(Block* at, std::ptrdiff_t stride, const float* roots, const float* twiddles) {
  Block x[Radix];
  Block y[Radix];
  RECFOURIER_UNROLL
  for (int t = 0; t < Radix; ++t) x[t] = {at[t * stride].re, at[t * stride].im};
  butterfly<Radix, Padded>(x, y, roots);
  RECFOURIER_UNROLL
  for (int t = 0; t < Radix; ++t) {
    const Block out = Twiddled && t > 0 ? times(y[t], twiddles[2 * t - 2], twiddles[2 * t - 1]) : y[t];
    at[t * stride].re = out.re;
    at[t * stride].im = out.im;
  }
}

template <int Radix, bool Padded = false>
void run_pass(const FftPass pass, Block* data, int length) {
  for (Block* group = data; group < data + length; group += Radix * pass.stride) {
    butterfly_at<Radix, Padded, false>(group, pass.stride, pass.roots, nullptr);
    for (int j = 1; j < pass.stride; ++j) {
      butterfly_at<Radix, Padded, true>(group + j, pass.stride, pass.roots, pass.twiddles + 2 * (Radix - 1) * j);
    }
  }
}

inline void run_pass(const FftPass& pass, Block* data, int length) {
  switch (pass.radix) {
    case 2:
      return run_pass<2>(pass, data, length);
    case 3:
      return run_pass<3>(pass, data, length);
    case 4:
      return run_pass<4>(pass, data, length);
    case 5:
      return run_pass<5>(pass, data, length);
    case 7:
      return run_pass<7>(pass, data, length);
    case 8:
      return run_pass<8>(pass, data, length);
    case 11:
      return run_pass<11>(pass, data, length);
    default:
      return run_pass<13>(pass, data, length);
  }
}

inline constexpr int kCachedBlocks = 16384 / sizeof(Block);

/// Depth first until a part fits the first-level cache.
inline void run_passes(const FftPass* pass, const FftPass* end, Block* data, int length) {
  if (length <= kCachedBlocks) {
    for (; pass < end; ++pass) run_pass(*pass, data, length);
    return;
  }
  run_pass(*pass, data, length);
  for (int t = 0; t < pass->radix; ++t) run_passes(pass + 1, end, data + t * pass->stride, pass->stride);
}

RECFOURIER_INLINE void clear(Block* begin, Block* end) {
  if (begin < end) __builtin_memset(begin, 0, (end - begin) * sizeof(Block));
}

/// The forward transform, in place. Frequency k is left at data[tables.position[k]], and the inverse transform is that
/// read at -k.
class Fft {
 public:
  /// It takes the start of `scratch`.
  Fft(const FftTables& fft, float* scratch) : tables(fft), work_(as_blocks(scratch)) {}

  /// The rest of the scratch.
  Block* free_blocks() const { return work_ + 2 * tables.chirp_size; }
  std::ptrdiff_t column_blocks() const { return tables.size + kSpareBlocks; }
  int index(int coordinate) const { return coordinate < 0 ? coordinate + tables.size : coordinate; }
  int position(int frequency) const { return tables.position[index(frequency)]; }

  void run(Block* data) const {
    if (tables.chirp_size != 0) return run_chirp(data);
    run_passes(tables.passes, end(), data, tables.size);
  }

  /// Only the `count` coordinates from `first` <= 0 are read, and the others count as zero.
  void run_padded(Block* data, int first, int count) const {
    const int size = tables.size;
    const FftPass& pass = tables.passes[0];
    if (tables.chirp_size != 0 || pass.radix != 8 || 4 * larger(-first, first + count) > size) {
      clear(data + first + count, data + first + size);
      return run(data);
    }
    clear(data + first + count, data + size / 4);
    clear(data + size - size / 4, data + first + size);
    run_pass<8, true>(pass, data, size);
    if (size <= kCachedBlocks) return run_passes(&pass + 1, end(), data, size);
    for (int t = 0; t < 8; ++t) run_passes(&pass + 1, end(), data + t * pass.stride, pass.stride);
  }

  const FftTables tables;

 private:
  const FftPass* end() const { return tables.passes + tables.pass_count; }

  void run_chirp(Block* data) const {
    const auto product = [](Block a, const float* table, int i) { return times(a, table[2 * i], table[2 * i + 1]); };
    const int length = tables.chirp_size;
    Block* other = work_ + length;
    for (int i = 0; i < tables.size; ++i) work_[i] = product(data[i], tables.chirp, i);
    clear(work_ + tables.size, other);
    run_passes(tables.passes, end(), work_, length);
    for (int k = 0; k < length; ++k) other[k] = product(work_[tables.chirp_position[k]], tables.chirp_spectrum, k);
    run_passes(tables.passes, end(), other, length);
    for (int k = 0; k < tables.size; ++k)
      data[k] = product(other[tables.chirp_position[k == 0 ? 0 : length - k]], tables.chirp, k);
  }

  Block* work_;
};

}  // namespace recfourier::cpu::RECFOURIER_SIMD
