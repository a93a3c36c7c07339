#include "cpu/fft_plan.hpp"

#include <algorithm>
#include <bit>
#include <complex>
#include <cstdint>
#include <numbers>
#include <numeric>

#include "recfourier/core/fft.hpp"

namespace recfourier::cpu {
namespace {

/// The passes for a length, or none if it has a prime factor above `largest_prime`.
std::vector<int> radices(int length, int largest_prime = 13) {
  std::vector<int> found;
  // The fewest passes for the powers of two, with radix 16 only where it saves one. Any multiple of 8 starts with 8
  // or 16.
  while (length % 2 == 0) {
    const int bits = std::countr_zero(static_cast<unsigned>(length));
    length /= found.emplace_back(bits % 4 == 0 ? 16 : 1 << std::min(bits, 3));
  }
  for (const int radix : {3, 5, 7, 11, 13}) {
    for (; radix <= largest_prime && length % radix == 0; length /= radix) found.push_back(radix);
  }
  if (length > 1) found.clear();
  return found;
}

/// The length of the convolution in Bluestein's method, or 0 if `size` needs none.
int chirp_length(int size) {
  if (size == 1 || !radices(size).empty()) return 0;
  int length = (2 * size + 15) / 16 * 16;
  while (radices(length, 7).empty()) length += 16;
  return length;
}

int whole_vectors(int count) { return (count + kMaxLanes - 1) / kMaxLanes * kMaxLanes; }

/// exp(-2πi numerator / denominator).
std::complex<double> root(std::int64_t numerator, std::int64_t denominator) {
  const auto turns = static_cast<double>(numerator % denominator) / static_cast<double>(denominator);
  return std::polar(1.0, -2 * std::numbers::pi * turns);
}

void append(std::vector<float>& pairs, std::complex<double> value) {
  pairs.push_back(static_cast<float>(value.real()));
  pairs.push_back(static_cast<float>(value.imag()));
}

}  // namespace

FftPlan::FftPlan(int size) {
  const int length = chirp_length(size);
  if (length == 0) {
    position_ = plan_passes(size);
  } else {
    plan_chirp(size, length);
  }
  tables_ = {.size = size,
             .position = position_.data(),
             .pass_count = static_cast<int>(passes_.size()),
             .passes = passes_.data(),
             .chirp_size = length,
             .chirp_position = chirp_position_.data(),
             .chirp = chirp_.data(),
             .chirp_spectrum = chirp_spectrum_.data()};
}

std::vector<int> FftPlan::plan_passes(int length) {
  std::vector<int> position(length);
  int stride = length;
  for (const int radix : radices(length)) {
    const int digit = length / stride;
    stride /= radix;
    std::vector<float>& factors = factors_.emplace_back();
    for (int t = 0; t < radix; ++t) append(factors, root(t, radix));
    for (int j = 0; j < stride; ++j) {
      for (int t = 1; t < radix; ++t) append(factors, root(j * t, radix * stride));
    }
    passes_.push_back({radix, stride, factors.data(), factors.data() + 2 * radix});
    for (int k = 0; k < length; ++k) position[k] += k / digit % radix * stride;
  }
  return position;
}

// With w(j) = exp(-πi j² / size), the transform of x is w · (the convolution of x · w with conj w).
void FftPlan::plan_chirp(int size, int length) {
  position_.resize(size);
  std::iota(position_.begin(), position_.end(), 0);
  chirp_position_ = plan_passes(length);
  std::vector<std::complex<double>> filter(length);
  auto* data = reinterpret_cast<fftw_complex*>(filter.data());
  const auto plan =
      make_fft_plan([&] { return fftw_plan_dft_1d(length, data, data, FFTW_FORWARD, FFTW_ESTIMATE | FFTW_UNALIGNED); });
  for (int j = 0; j < size; ++j) {
    const std::complex<double> w = root(j * j, 2 * size);
    append(chirp_, w);
    filter[j] = filter[(length - j) % length] = std::conj(w) / static_cast<double>(length);
  }
  fftw_execute(plan.get());
  for (const std::complex<double> value : filter) append(chirp_spectrum_, value);
}

std::size_t plane_floats(int rows, int columns, int lanes) {
  return std::size_t{2} * rows * ((columns + lanes - 1) / lanes * lanes);
}

std::size_t column_floats(int size, int columns) { return plane_floats(size + kSpareBlocks, columns); }

std::size_t column_scratch_floats(int size) {
  return plane_floats(2 * chirp_length(size), kMaxLanes) + column_floats(size, kMaxLanes);
}

std::size_t transform_scratch_floats(int size) {
  return column_scratch_floats(size) + column_floats(size, std::max(size / 2 + 1, kChunkColumns));
}

std::size_t layer_part_floats(int box) {
  // An odd number of blocks keeps the layers out of each other's cache sets.
  constexpr std::size_t kBlock = 2 * kMaxLanes;
  return (((static_cast<std::size_t>(whole_vectors(box)) * box + kMaxLanes) / kBlock + 1) | 1) * kBlock;
}

std::size_t layer_scratch_floats(int size, int box) {
  // A layer takes a line, and the columns on both sides of kx = 0.
  const std::size_t of_layer = column_floats(whole_vectors(box), kMaxLanes + 2 * whole_vectors(size - size / 2));
  return column_scratch_floats(size) + std::max(of_layer, column_floats(size, kLayerChunk));
}

}  // namespace recfourier::cpu
