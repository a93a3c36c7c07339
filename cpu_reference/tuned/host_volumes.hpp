#pragma once

#include <array>
#include <cstddef>
#include <vector>

#include "cpu_reference/tuned/fft_plan.hpp"
#include "cpu_reference/tuned/kernels.hpp"
#include "cpu_reference/tuned/parallel.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {

/// The finish's operations in host memory. No padded volume ever exists: only the planes of the map's box are held,
/// transformed in x and y, and each column goes forward along z, through its filter and back while it is in cache.
class HostVolumes final : public VolumeOps {
 public:
  /// `sums` must outlive it. If they are `expendable`, num is freed once it has served.
  HostVolumes(const Plan& plan, const Kernels& kernels, Sums& sums, bool expendable, int workers);

  /// The most that it adds to the memory of expendable sums.
  static std::size_t bytes(const Plan& plan, int workers);

  std::vector<double> shell_totals(int shell_count) override;
  void synthesize(const Divisor* divisor, std::span<const double> radial, Slot out) override;
  void prepare_normal(std::span<const double> radial, std::span<const double> ridge) override;
  void apply_normal(Slot in, Slot out) override;
  void divide(const Divisor& divisor, Slot in, Slot out) override;
  double dot(Slot a, Slot b) override;
  void combine(double a, Slot x, double b, Slot y) override;

  HostArray<float> take_map();

 private:
  float* slot(Slot which);
  PlaneStack stack(int box, int first_z, int planes);
  PlaneStack map_stack() { return stack(box_, -(box_ / 2), box_); }
  void filter(const float* values, const ShellDivisor* divisor, Slot in, Slot out);
  void to_real_space(std::span<const double> radial, Slot out);

  const Kernels& kernels_;
  Sums& sums_;
  bool expendable_;
  int workers_;
  int box_;
  int size_;
  std::size_t map_plane_voxels_;
  FftPlan fft_;
  HostArray<float> planes_;
  HostArray<float> normal_;
  std::array<HostArray<float>, kSlotCount> slots_;
  Scratch scratch_;
};

}  // namespace recfourier::cpu
