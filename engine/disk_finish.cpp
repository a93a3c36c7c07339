// A 3-D transform is two sweeps over a file: along z for a few rows of every plane, and within each plane.
// Between them the data lie in `mixed_`, as [z][ky][kx] with z and ky centred like Grid's axes.

#include "engine/disk_finish.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/on_threads.hpp"
#include "recfourier/core/fft.hpp"
#include "recfourier/core/finish.hpp"

namespace recfourier::engine {
namespace {

using Complex = std::complex<float>;

int shell_of(int radius_sq) { return static_cast<int>(std::lround(std::sqrt(radius_sq))); }

float reciprocal(const Divisor& divisor, int radius_sq, float den) {
  if (radius_sq > divisor.radius_sq || !(den > divisor.least_den)) return 0;
  const double total = den + divisor.offset[shell_of(radius_sq)];
  return total > 0 ? static_cast<float>(1 / total) : 0;
}

fftwf_complex* as_fftw(Complex* values) { return reinterpret_cast<fftwf_complex*>(values); }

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

class DiskOps final : public VolumeOps {
 public:
  DiskOps(const Plan& plan, const ScratchSums& sums, const FinishRequest& request, std::size_t memory_bytes,
          int threads)
      : grid_(plan.grid()),
        box_(plan.map_box()),
        section_(std::size_t{1} * box_ * box_),
        inverse_scale_(std::pow(grid_.size, -3.0)),
        sums_(sums),
        request_(request),
        memory_bytes_(memory_bytes),
        threads_(threads),
        mixed_(grid_.voxels()),
        slots_(kSlotCount * section_ * box_) {}

  void read_slot(Slot slot, int z, std::span<float> values) const { slots_.read(place(slot, z), values); }

  std::vector<double> shell_totals(int shell_count) override {
    std::vector<double> totals(shell_count);
    std::vector<float> plane(grid_.plane_voxels());
    const int reach = grid_.reach();
    for (int kz = -reach; kz <= reach; ++kz) {
      sums_.den.read((kz + grid_.centre()) * plane.size(), plane);
      for (int ky = -reach; ky <= reach; ++ky) {
        for (int kx = 0; kx <= reach; ++kx) {
          const int shell = shell_of(kx * kx + ky * ky + kz * kz);
          if (shell < shell_count) totals[shell] += (kx > 0 ? 2.0 : 1.0) * plane[grid_.index(kx, ky, -grid_.centre())];
        }
      }
    }
    return totals;
  }

  void synthesize(const Divisor* divisor, std::span<const double> radial, Slot out) override {
    for_row_blocks([&](RowBlock& block) {
      block.load(sums_.num, grid_.size);
      if (divisor != nullptr) divide_block(*divisor, block);
      block.inverse();
      block.store(mixed_, box_);
    });
    crop_to(out, radial);
  }

  void prepare_normal(std::span<const double> radial, std::span<const double> ridge) override {
    for_row_blocks([&](RowBlock& block) {
      block.load_weights(sums_.den);
      block.for_voxels([](int /*radius_sq*/, Complex& value, float den) { value = den; });
      block.inverse();
      block.store(mixed_, grid_.size);
    });
    for_planes(grid_.size, [&](PlanePair& plane, int i, int z) {
      plane.inverse_from(mixed_, i);
      plane.for_square(grid_.size, [&](int radius_sq, float& pixel) {
        pixel *= static_cast<float>(inverse_scale_ * radial[radius_sq + z * z]);
      });
      plane.forward_to(mixed_, i);
    });
    ScratchArray<float>& transfer = transfer_.emplace(grid_.voxels());
    for_row_blocks([&](RowBlock& block) {
      block.load(mixed_, grid_.size);
      block.forward();
      block.for_voxels([&](int radius_sq, Complex value, float& weight) {
        weight = static_cast<float>(value.real() + ridge[shell_of(radius_sq)]);
      });
      block.store_weights(transfer);
    });
  }

  void apply_normal(Slot in, Slot out) override {
    filter(in, out, [&](RowBlock& block) {
      if (transfer_) block.load_weights(*transfer_);
      block.for_voxels([](int /*radius_sq*/, Complex& value, float weight) { value *= weight; });
    });
  }

  void divide(const Divisor& divisor, Slot in, Slot out) override {
    filter(in, out, [&](RowBlock& block) { divide_block(divisor, block); });
  }

  double dot(Slot a, Slot b) override {
    std::vector<float> first(section_);
    std::vector<float> second(section_);
    double total = 0;
    for (int z = 0; z < box_; ++z) {
      read_slot(a, z, first);
      read_slot(b, z, second);
      for (std::size_t i = 0; i < section_; ++i) total += double{first[i]} * second[i];
    }
    return total;
  }

  void combine(double a, Slot x, double b, Slot y) override {
    std::vector<float> term(section_);
    std::vector<float> total(section_);
    for (int z = 0; z < box_; ++z) {
      read_slot(x, z, term);
      if (b != 0) read_slot(y, z, total);
      for (std::size_t i = 0; i < section_; ++i)
        total[i] = static_cast<float>(a * term[i] + (b != 0 ? b * total[i] : 0));
      slots_.write(place(y, z), total);
    }
  }

 private:
  std::size_t place(Slot slot, int z) const { return (static_cast<std::size_t>(slot) * box_ + z) * section_; }

  /// How many things of that size fit in memory, from 1 to `most`.
  int fitting(std::size_t bytes, int most) const {
    return static_cast<int>(std::clamp<std::size_t>(memory_bytes_ / bytes, 1, most));
  }

  template <class Work>
  void for_row_blocks(const Work& work) {
    const int rows = fitting(grid_.plane_voxels() * kVoxelBytes, grid_.size);
    RowBlock block(grid_, rows, threads_);
    for (int first = 0; first < grid_.size; first += rows) {
      if (request_.poll) request_.poll();
      block.move_to(first, std::min(rows, grid_.size - first));
      work(block);
    }
  }

  /// Calls work(buffers, index from 0, z) for the `extent` planes around z = 0.
  template <class Work>
  void for_planes(int extent, const Work& work) {
    const int threads = fitting(2 * grid_.plane_voxels() * kVoxelBytes, threads_);
    on_threads(threads, [&](std::size_t thread) {
      PlanePair plane(grid_);
      for (auto i = static_cast<int>(thread); i < extent; i += threads) work(plane, i, i - extent / 2);
    });
  }

  void divide_block(const Divisor& divisor, RowBlock& block) const {
    block.load_weights(sums_.den);
    block.for_voxels([&](int radius_sq, Complex& value, float den) { value *= reciprocal(divisor, radius_sq, den); });
  }

  /// out = M IFFT(what `multiply` makes of FFT(in)).
  template <class Multiply>
  void filter(Slot in, Slot out, const Multiply& multiply) {
    for_planes(box_, [&](PlanePair& plane, int i, int /*z*/) {
      std::vector<float> section(section_);
      read_slot(in, i, section);
      plane.clear();
      auto next = section.begin();
      plane.for_square(box_, [&](int /*radius_sq*/, float& pixel) { pixel = *next++; });
      plane.forward_to(mixed_, i);
    });
    for_row_blocks([&](RowBlock& block) {
      block.load(mixed_, box_);
      block.forward();
      multiply(block);
      block.inverse();
      block.store(mixed_, box_);
    });
    crop_to(out, {});
  }

  /// The second sweep of an inverse transform. `radial` may be empty.
  void crop_to(Slot out, std::span<const double> radial) {
    for_planes(box_, [&](PlanePair& plane, int i, int z) {
      std::vector<float> section(section_);
      plane.inverse_from(mixed_, i);
      auto next = section.begin();
      plane.for_square(box_, [&](int radius_sq, float pixel) {
        *next++ = static_cast<float>(pixel * inverse_scale_ * (radial.empty() ? 1 : radial[radius_sq + z * z]));
      });
      slots_.write(place(out, i), section);
    });
  }

  Grid grid_;
  int box_;
  std::size_t section_;
  double inverse_scale_;
  const ScratchSums& sums_;
  const FinishRequest& request_;
  std::size_t memory_bytes_;
  int threads_;
  ScratchArray<Complex> mixed_;
  ScratchArray<float> slots_;
  std::optional<ScratchArray<float>> transfer_;
};

}  // namespace

FinishedMap finish_on_disk(const Plan& plan, const ScratchSums& sums, const FinishRequest& request,
                           std::size_t memory_bytes, int threads) {
  DiskOps ops(plan, sums, request, memory_bytes, threads);
  Refinement refinement = make_map(plan, request, ops);
  Volume volume(plan.map_box(), plan.voxel_angstrom());
  ops.read_slot(Slot::map, 0, volume.voxels);
  return {std::move(volume), refinement.steps_kept, std::move(refinement.notices)};
}

}  // namespace recfourier::engine
