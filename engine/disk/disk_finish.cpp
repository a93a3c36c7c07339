// Between the two sweeps of a transform the data lie in `mixed_`, as [z][ky][kx] with z and ky centred like Grid's
// axes.

#include "engine/disk/disk_finish.hpp"

#include <algorithm>
#include <cmath>
#include <optional>

#include "engine/disk/disk_sweeps.hpp"
#include "recfourier/core/finish.hpp"

namespace recfourier::engine {
namespace {

class DiskOps final : public VolumeOps {
 public:
  DiskOps(const Plan& plan, ScratchTotal& total, const FinishRequest& request, std::size_t memory_bytes, int threads)
      : grid_(plan.grid()),
        box_(plan.map_box()),
        section_(std::size_t{1} * box_ * box_),
        inverse_scale_(std::pow(grid_.size, -3.0)),
        total_(total),
        request_(request),
        memory_bytes_(memory_bytes),
        threads_(threads),
        mixed_(grid_.voxels()),
        slots_(kSlotCount * section_ * box_) {}

  void read_slot(Slot slot, int z, std::span<float> values) const { slots_.read(place(slot, z), values); }

  void apodise(const SpaceFactor& factor) override {
    ScratchArray<Complex>& num = total_.own().num;
    scale_in_real_space([&](RowBlock& block) { block.load(num, grid_.size); }, factor,
                        [&](RowBlock& block) {
                          block.clear_beyond_reach();
                          block.store(num, grid_.size);
                        });
  }

  void regrid() override { total_.regrid(); }
  void average() override { total_.average(); }
  void convolve() override { total_.convolve(); }

  std::vector<ShellTotals> shell_totals(int shell_count, const Divisor* divisor) override {
    std::vector<ShellTotals> totals(shell_count);
    PlaneBuffer buffer(grid_, 1);
    const int reach = grid_.reach();
    for (int kz = -reach; kz <= reach; ++kz) {
      const Planes plane = buffer.holding({kz + grid_.centre(), 1});
      total_.sums().read(plane);
      for (int ky = -reach; ky <= reach; ++ky) {
        for (int kx = 0; kx <= reach; ++kx) {
          const int radius_sq = kx * kx + ky * ky + kz * kz;
          if (shell_of(radius_sq) >= shell_count) break;
          const std::size_t i = grid_.index(kx, ky, -grid_.centre());
          const double q = divisor != nullptr ? divisor->factor(radius_sq, plane.den[i]) : 0;
          const double count = kx > 0 ? 2 : 1;
          totals[shell_of(radius_sq)] +=
              {count * plane.den[i], count * std::norm(std::complex<double>(plane.num[i])) * q,
               count * plane.den[i] * q * q};
        }
      }
    }
    return totals;
  }

  void synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) override {
    for_row_blocks([&](RowBlock& block) {
      block.load(total_.sums().num, grid_.size);
      if (divisor != nullptr) divide_block(*divisor, block);
      block.inverse();
      block.store(mixed_, box_);
    });
    crop_to(out, factor);
  }

  void prepare_normal(const SpaceFactor& factor) override {
    ScratchArray<float>& transfer = transfer_.emplace(grid_.voxels());
    scale_in_real_space(
        [&](RowBlock& block) {
          block.load_weights(total_.sums().den);
          block.for_voxels([](int /*radius_sq*/, Complex& value, float den) { value = den; });
        },
        factor,
        [&](RowBlock& block) {
          block.for_voxels([](int /*radius_sq*/, Complex value, float& weight) { weight = value.real(); });
          block.store_weights(transfer);
        });
  }

  void apply_normal(std::span<const double> offset, Slot in, Slot out) override {
    filter(in, out, [&](RowBlock& block) {
      if (transfer_) block.load_weights(*transfer_);
      block.for_voxels([&](int radius_sq, Complex& value, float weight) {
        value *= weight + static_cast<float>(offset[shell_of(radius_sq)]);
      });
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
    block.load_weights(total_.sums().den);
    block.for_voxels(
        [&](int radius_sq, Complex& value, float den) { value *= static_cast<float>(divisor.factor(radius_sq, den)); });
  }

  /// Gives `store` the blocks of FFT(IFFT(what `load` puts in them) · factor).
  template <class Load, class Store>
  void scale_in_real_space(const Load& load, const SpaceFactor& factor, const Store& store) {
    for_row_blocks([&](RowBlock& block) {
      load(block);
      block.inverse();
      block.store(mixed_, grid_.size);
    });
    for_planes(grid_.size, [&](PlanePair& plane, int i, int z) {
      plane.inverse_from(mixed_, i);
      plane.for_square(grid_.size, [&](int radius_sq, float& pixel) {
        pixel *= static_cast<float>(inverse_scale_ * factor.at(radius_sq, z));
      });
      plane.forward_to(mixed_, i);
    });
    for_row_blocks([&](RowBlock& block) {
      block.load(mixed_, grid_.size);
      block.forward();
      store(block);
    });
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

  /// The second sweep of an inverse transform.
  void crop_to(Slot out, const SpaceFactor& factor) {
    for_planes(box_, [&](PlanePair& plane, int i, int z) {
      std::vector<float> section(section_);
      plane.inverse_from(mixed_, i);
      auto next = section.begin();
      plane.for_square(box_, [&](int radius_sq, float pixel) {
        *next++ = static_cast<float>(pixel * inverse_scale_ * factor.at(radius_sq, z));
      });
      slots_.write(place(out, i), section);
    });
  }

  Grid grid_;
  int box_;
  std::size_t section_;
  double inverse_scale_;
  ScratchTotal& total_;
  const FinishRequest& request_;
  std::size_t memory_bytes_;
  int threads_;
  ScratchArray<Complex> mixed_;
  ScratchArray<float> slots_;
  std::optional<ScratchArray<float>> transfer_;
};

}  // namespace

FinishedMap finish_on_disk(const Plan& plan, ScratchTotal& total, const FinishRequest& request,
                           std::size_t memory_bytes, int threads) {
  DiskOps ops(plan, total, request, memory_bytes, threads);
  const Convergence convergence = make_map(plan, request, ops);
  Volume volume(plan.map_box(), plan.voxel_angstrom());
  ops.read_slot(Slot::map, 0, volume.voxels);
  return {std::move(volume), convergence};
}

}  // namespace recfourier::engine
