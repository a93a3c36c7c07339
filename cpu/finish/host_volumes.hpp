#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "cpu/fft_plan.hpp"
#include "cpu/kernels.hpp"
#include "cpu/parallel.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {

/// The finish's operations in host memory. The map is never padded as a whole: see Layers.
class HostVolumes final : public VolumeOps {
 public:
  /// It works on the total of `pairs`, and empties them unless the request keeps them. The arguments must outlive it.
  HostVolumes(const Plan& plan, const Kernels& kernels, std::vector<Sums*> pairs, const FinishRequest& request,
              int workers);

  /// The most that it adds to the memory of sums that are not kept.
  static std::size_t bytes(const Plan& plan, int workers);

  void apodise(const SpaceFactor& factor) override;
  void regrid() override;
  void average() override;
  void convolve() override;
  std::vector<ShellTotals> shell_totals(int shell_count, const Divisor* divisor) override;
  void synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) override;
  void prepare_normal(const SpaceFactor& factor) override;
  void apply_normal(std::span<const double> offset, Slot in, Slot out) override;
  void divide(const Divisor& divisor, Slot in, Slot out) override;
  double dot(Slot a, Slot b) override;
  void combine(double a, Slot x, double b, Slot y) override;

  HostArray<float> take_map();
  Sums take_sums() { return std::move(own_total()); }

 private:
  /// The total to read, and the total to change.
  Sums& total();
  Sums& own_total();
  float* slot(Slot which);
  /// A stack and the layers take turns in this memory, which has at least `floats`.
  float* transformed(std::size_t floats);
  PlaneStack stack(int first_z, int planes);
  Layers layers();
  int chunk_count() const;
  void scale_in_real_space(const PlaneStack& planes, const SpaceFactor& factor);
  void filter(const ShellFactor& factor, Slot in, Slot out);
  void join(const Layers& from, Slot out);

  const Plan& plan_;
  const Kernels& kernels_;
  const FinishRequest& request_;
  std::vector<Sums*> pairs_;  ///< Whose total is meant. Only &own_ once that has taken their place.
  Sums own_;
  int workers_;
  int box_;
  int size_;
  std::size_t map_plane_voxels_;
  FftPlan fft_;
  HostArray<float> transformed_;
  HostArray<std::complex<float>> spent_num_;  ///< Empty if num is kept.
  HostArray<float> own_normal_;
  float* normal_ = nullptr;
  std::array<HostArray<float>, kSlotCount> slots_;  ///< Those that are not in `spent_num_`.
  Scratch scratch_;
};

}  // namespace recfourier::cpu
