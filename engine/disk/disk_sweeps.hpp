#pragma once

// A 3-D transform is two sweeps over a file: along z for a few rows of every plane, and within each plane.

#include <algorithm>

#include "engine/disk/scratch.hpp"
#include "engine/on_threads.hpp"
#include "recfourier/core/fft.hpp"

namespace recfourier::engine {

using Complex = std::complex<float>;

inline fftwf_complex* as_fftw(Complex* values) { return reinterpret_cast<fftwf_complex*>(values); }

/// A few consecutive ky rows of every plane, as [z][row][kx] with z in an FFT's order, and a real array like it.
class RowBlock {
 public:
  RowBlock(Grid grid, int capacity, int threads)
      : grid_(grid),
        threads_(threads),
        stride_(capacity * grid.row_length()),
        values_(std::size_t{1} * stride_ * grid.size),
        weights_(values_.size()),
        forward_(make_plan(FFTW_FORWARD)),
        inverse_(make_plan(FFTW_BACKWARD)) {}

  void move_to(int first_row, int rows) {
    first_row_ = first_row;
    rows_ = rows;
  }

  /// The file has the `extent` planes around z = 0, and the others are zero.
  void load(const ScratchArray<Complex>& file, int extent) {
    if (extent < grid_.size) std::ranges::fill(values_, Complex{});
    for_planes(values_, extent, [&](std::size_t at, auto rows) { file.read(at, rows); });
  }
  void store(ScratchArray<Complex>& file, int extent) {
    for_planes(values_, extent, [&](std::size_t at, auto rows) { file.write(at, rows); });
  }
  void load_weights(const ScratchArray<float>& file) {
    for_planes(weights_, grid_.size, [&](std::size_t at, auto rows) { file.read(at, rows); });
  }
  void store_weights(ScratchArray<float>& file) {
    for_planes(weights_, grid_.size, [&](std::size_t at, auto rows) { file.write(at, rows); });
  }

  void clear_beyond_reach() {
    for_rows([&](int row) {
      for (int z = 0; z < grid_.size; ++z) {
        Complex* values = values_.data() + std::size_t{1} * z * stride_ + row * grid_.row_length();
        const bool held = std::min(first_row_ + row - grid_.centre(), grid_.unwrap(z)) >= -grid_.reach();
        std::fill(values + (held ? grid_.reach() + 1 : 0), values + grid_.row_length(), Complex{});
      }
    });
  }

  void forward() { transform(forward_); }
  void inverse() { transform(inverse_); }

  /// Calls visit(|k|², value, weight).
  template <class Visit>
  void for_voxels(const Visit& visit) {
    for_rows([&](int row) {
      const int ky = first_row_ + row - grid_.centre();
      for (int z = 0; z < grid_.size; ++z) {
        const int kz = grid_.unwrap(z);
        std::size_t i = std::size_t{1} * z * stride_ + row * grid_.row_length();
        for (int kx = 0; kx < grid_.row_length(); ++kx, ++i)
          visit(kx * kx + ky * ky + kz * kz, values_[i], weights_[i]);
      }
    });
  }

 private:
  FloatFftPlan make_plan(int sign) {
    fftwf_complex* data = as_fftw(values_.data());
    return make_fft_plan([&] {
      return fftwf_plan_many_dft(1, &grid_.size, grid_.row_length(), data, nullptr, stride_, 1, data, nullptr, stride_,
                                 1, sign, FFTW_ESTIMATE | FFTW_UNALIGNED);
    });
  }

  void transform(const FloatFftPlan& plan) {
    for_rows([&](int row) {
      fftwf_complex* data = as_fftw(values_.data() + row * grid_.row_length());
      fftwf_execute_dft(plan.get(), data, data);
    });
  }

  template <class Work>
  void for_rows(const Work& work) {
    const int threads = std::min(threads_, rows_);
    on_threads(threads, [&](std::size_t thread) {
      for (auto row = static_cast<int>(thread); row < rows_; row += threads) work(row);
    });
  }

  template <class T, class Move>
  void for_planes(HostArray<T>& array, int extent, const Move& move) {
    for (int i = 0; i < extent; ++i) {
      move(i * grid_.plane_voxels() + first_row_ * grid_.row_length(),
           std::span(array.data() + std::size_t{1} * grid_.wrap(i - extent / 2) * stride_, rows_ * grid_.row_length()));
    }
  }

  Grid grid_;
  int threads_;
  int stride_;
  int first_row_ = 0;
  int rows_ = 0;
  HostArray<Complex> values_;
  HostArray<float> weights_;
  FloatFftPlan forward_;
  FloatFftPlan inverse_;
};

/// One plane of the padded box and its transform.
class PlanePair {
 public:
  explicit PlanePair(Grid grid)
      : grid_(grid),
        spectrum_(grid.plane_voxels()),
        space_(std::size_t{1} * grid.size * grid.size),
        forward_(make_fft_plan([&] {
          return fftwf_plan_dft_r2c_2d(grid.size, grid.size, space_.data(), as_fftw(spectrum_.data()), FFTW_ESTIMATE);
        })),
        inverse_(make_fft_plan([&] {
          return fftwf_plan_dft_c2r_2d(grid.size, grid.size, as_fftw(spectrum_.data()), space_.data(), FFTW_ESTIMATE);
        })) {}

  void clear() { std::ranges::fill(space_, 0.0F); }

  void inverse_from(const ScratchArray<Complex>& file, int plane) {
    for_halves(plane, [&](std::size_t at, auto rows) { file.read(at, rows); });
    fftwf_execute(inverse_.get());
  }

  void forward_to(ScratchArray<Complex>& file, int plane) {
    fftwf_execute(forward_.get());
    for_halves(plane, [&](std::size_t at, auto rows) { file.write(at, rows); });
  }

  /// Calls visit(x² + y², pixel) over the centred square of that size, x fastest.
  template <class Visit>
  void for_square(int size, const Visit& visit) {
    for (int y = -(size / 2); y <= (size - 1) / 2; ++y) {
      float* row = space_.data() + std::size_t{1} * grid_.wrap(y) * grid_.size;
      for (int x = -(size / 2); x <= (size - 1) / 2; ++x) visit(x * x + y * y, row[grid_.wrap(x)]);
    }
  }

 private:
  /// The file has the rows with ky < 0 first, and an FFT has them last.
  template <class Move>
  void for_halves(int plane, const Move& move) {
    const std::span<Complex> all(spectrum_.data(), spectrum_.size());
    const std::size_t negative = std::size_t{1} * grid_.centre() * grid_.row_length();
    move(plane * all.size(), all.last(negative));
    move(plane * all.size() + negative, all.first(all.size() - negative));
  }

  Grid grid_;
  HostArray<Complex> spectrum_;
  HostArray<float> space_;
  FloatFftPlan forward_;
  FloatFftPlan inverse_;
};

}  // namespace recfourier::engine
