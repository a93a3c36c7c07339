#pragma once

// One FFT in each lane, by decimation in frequency and in place. No lane ever meets another, so there is no shuffle.
// Its passes can also be run backwards, which inverts it with no reordering.

#include "cpu/simd/butterflies.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

RECFOURIER_INLINE Block swapped(const Block& a) { return {a.im, a.re}; }

/// A butterfly and then its twiddles, from get(t) to put(t, value). Backwards it is undone, but for the factor Radix.
template <int Radix, bool Backwards, bool Twiddled, bool Padded = false, class Get, class Put>
RECFOURIER_INLINE void run_butterfly(const FftPass& pass, int j, Get get, Put put) {
  const float* twiddles = pass.twiddles + 2 * (Radix - 1) * j;
  const auto turned = [&](Block a, int t) __attribute__((always_inline)) {
    return Twiddled && t > 0 ? times(a, twiddles[2 * t - 2], twiddles[2 * t - 1]) : a;
  };
  Block x[Radix];
  Block y[Radix];
  // With the real and imaginary parts swapped, every factor acts as its conjugate.
  RECFOURIER_UNROLL
  for (int t = 0; t < Radix; ++t) x[t] = Backwards ? turned(swapped(get(t)), t) : get(t);
  butterfly<Radix, Padded>(x, y, pass.roots);
  RECFOURIER_UNROLL
  for (int t = 0; t < Radix; ++t) put(t, Backwards ? swapped(y[t]) : turned(y[t], t));
}

/// The butterflies of one group, between get(t, j) and put(t, j, value), which stand for the point t · stride + j.
template <int Radix, bool Backwards, bool Padded = false, class Get, class Put>
RECFOURIER_INLINE void run_group(const FftPass& pass, Get get, Put put) {
  int j = 0;
  const auto get_one = [&](int t) __attribute__((always_inline)) { return get(t, j); };
  const auto put_one = [&](int t, Block value) __attribute__((always_inline)) { put(t, j, value); };
  run_butterfly<Radix, Backwards, false, Padded>(pass, j, get_one, put_one);
  for (j = 1; j < pass.stride; ++j) run_butterfly<Radix, Backwards, true, Padded>(pass, j, get_one, put_one);
}

/// The points of a group that lie in order.
struct Points {
  RECFOURIER_INLINE Block operator()(int t, int j) const { return at(t, j); }
  RECFOURIER_INLINE void operator()(int t, int j, Block value) const { at(t, j) = value; }
  RECFOURIER_INLINE Block& at(int t, int j) const { return (data + j)[t * stride]; }

  Block* data;
  std::ptrdiff_t stride;
};

/// Those of a first pass where only the middle half is held, centred. The others are zero, or not wanted.
template <int Radix>
struct MiddlePoints {
  RECFOURIER_INLINE Block operator()(int t, int j) const { return place(t) < Radix / 2 ? half(place(t), j) : Block{}; }
  RECFOURIER_INLINE void operator()(int t, int j, Block value) const {
    if (place(t) < Radix / 2) half(place(t), j, value);
  }
  static constexpr int place(int t) { return (t + Radix / 4) % Radix; }

  Points half;
};

template <int Radix, bool Backwards, bool Padded = false>
void run_pass(const FftPass pass, Block* data, int length) {
  for (Block* group = data; group < data + length; group += Radix * pass.stride) {
    const Points points{group, pass.stride};
    run_group<Radix, Backwards, Padded>(pass, points, points);
  }
}

template <bool Backwards>
void run_pass(const FftPass& pass, Block* data, int length) {
  switch (pass.radix) {
    case 2:
      return run_pass<2, Backwards>(pass, data, length);
    case 3:
      return run_pass<3, Backwards>(pass, data, length);
    case 4:
      return run_pass<4, Backwards>(pass, data, length);
    case 5:
      return run_pass<5, Backwards>(pass, data, length);
    case 7:
      return run_pass<7, Backwards>(pass, data, length);
    case 8:
      return run_pass<8, Backwards>(pass, data, length);
    case 11:
      return run_pass<11, Backwards>(pass, data, length);
    case 16:
      return run_pass<16, Backwards>(pass, data, length);
    default:
      return run_pass<13, Backwards>(pass, data, length);
  }
}

inline constexpr int kCachedBlocks = 16384 / sizeof(Block);

/// Depth first until a part fits the first-level cache.
template <bool Backwards = false>
void run_passes(const FftPass* pass, const FftPass* end, Block* data, int length) {
  if (length <= kCachedBlocks) {
    for (int i = 0; i < end - pass; ++i) run_pass<Backwards>(Backwards ? end[-1 - i] : pass[i], data, length);
    return;
  }
  if (!Backwards) run_pass<false>(*pass, data, length);
  for (int t = 0; t < pass->radix; ++t) run_passes<Backwards>(pass + 1, end, data + t * pass->stride, pass->stride);
  if (Backwards) run_pass<true>(*pass, data, length);
}

RECFOURIER_INLINE void clear(Block* begin, Block* end) {
  if (begin < end) __builtin_memset(static_cast<void*>(begin), 0, (end - begin) * sizeof(Block));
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
  __attribute__((noinline)) void run_padded(Block* data, int first, int count) const {
    const int size = tables.size;
    if (!starts_wide() || 4 * larger(-first, first + count) > size) {
      clear(data + first + count, data + first + size);
      return run(data);
    }
    clear(data + first + count, data + size / 4);
    clear(data + size - size / 4, data + first + size);
    with_first_pass([&]<int Radix>(const FftPass pass) { run_pass<Radix, false, true>(pass, data, size); });
    run_later_passes<false>(data);
  }

  /// The same for `count` centred coordinates, from `line` to `data`.
  __attribute__((noinline)) void analyze(Block* line, int count, Block* data) const {
    if (!starts_wide() || 2 * count != tables.size) {
      for (int i = 0; i < count; ++i) data[index(i - count / 2)] = line[i];
      return run_padded(data, -(count / 2), count);
    }
    with_first_pass([&]<int Radix>(const FftPass pass) {
      run_group<Radix, false, true>(pass, MiddlePoints<Radix>{{line, pass.stride}}, Points{data, pass.stride});
    });
    run_later_passes<false>(data);
  }

  /// The inverse transform, without its factor, from `data` as analyze() leaves it to `line`. It spoils `data`.
  __attribute__((noinline)) void synthesize(Block* data, Block* line, int count) const {
    if (starts_wide() && 2 * count == tables.size) {
      run_later_passes<true>(data);
      with_first_pass([&]<int Radix>(const FftPass pass) {
        run_group<Radix, true>(pass, Points{data, pass.stride}, MiddlePoints<Radix>{{line, pass.stride}});
      });
    } else if (tables.chirp_size != 0) {
      run_chirp(data);
      for (int i = 0; i < count; ++i) line[i] = data[index(count / 2 - i)];
    } else {
      run_passes<true>(tables.passes, end(), data, tables.size);
      for (int i = 0; i < count; ++i) line[i] = data[index(i - count / 2)];
    }
  }

  /// The forward transform of point(index), into `data`. That may be what point() reads at the same index.
  template <class Point>
  RECFOURIER_INLINE void run_from(Point point, Block* data) const {
    if (!starts_wide()) {
      for (std::ptrdiff_t i = 0; i < tables.size; ++i) data[i] = point(i);
      return run(data);
    }
    with_first_pass([=]<int Radix>(const FftPass pass) {
      const std::ptrdiff_t stride = pass.stride;
      run_group<Radix, false>(
          pass, [=](int t, int j) __attribute__((always_inline)) { return point(t * stride + j); },
          Points{data, stride});
    });
    run_later_passes<false>(data);
  }

  const FftTables tables;

 private:
  const FftPass* end() const { return tables.passes + tables.pass_count; }

  /// Such a first pass has copies that skip zeros, or that read and write elsewhere.
  bool starts_wide() const { return tables.chirp_size == 0 && tables.size % 8 == 0; }

  template <class Use>
  RECFOURIER_INLINE void with_first_pass(Use use) const {
    const FftPass& pass = tables.passes[0];
    pass.radix == 8 ? use.template operator()<8>(pass) : use.template operator()<16>(pass);
  }

  template <bool Backwards>
  void run_later_passes(Block* data) const {
    const int length = tables.size <= kCachedBlocks ? tables.size : tables.passes[0].stride;
    for (int i = 0; i < tables.size; i += length) run_passes<Backwards>(tables.passes + 1, end(), data + i, length);
  }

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
