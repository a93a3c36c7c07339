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

/// The finish's operations in host memory. No padded volume ever exists: only the planes of the map's box are held,
/// transformed in x and y, and each column goes forward along z, through its filter and back while it is in cache.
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
  /// Memory that lasts as long as this does. It is num's once that is spent, since new pages have to be cleared.
  float* take_floats(std::size_t count);
  float* slot(Slot which);
  PlaneStack stack(int box, int first_z, int planes);
  PlaneStack map_stack() { return stack(box_, -(box_ / 2), box_); }
  void scale_in_real_space(const PlaneStack& planes, const SpaceFactor& factor);
  void filter(const float* values, const ShellDivisor* divisor, const float* offset, Slot in, Slot out);
  void to_real_space(const SpaceFactor& factor, Slot out);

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
  HostArray<float> planes_;
  HostArray<float> map_;
  HostArray<std::complex<float>> spent_num_;
  std::size_t spent_floats_taken_ = 0;
  std::vector<HostArray<float>> new_floats_;
  float* normal_ = nullptr;
  std::array<float*, kSlotCount> slots_{};
  Scratch scratch_;
};

}  // namespace recfourier::cpu
