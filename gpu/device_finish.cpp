#include "gpu/device_finish.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>
#include <optional>

#include "gpu/volume_kernels.hpp"

namespace recfourier::gpu {
namespace {

FftShape::Side real_side(Grid grid) { return {grid.size, 1, 1LL * grid.size * grid.size}; }
FftShape::Side complex_side(Grid grid, const FinishSizes& sizes) {
  return {grid.row_length(), 1, static_cast<long long>(sizes.plane_stride)};
}
FftShape::Side column_side(const FinishSizes& sizes) { return {0, static_cast<long long>(sizes.plane_stride), 1}; }

class DeviceOps final : public VolumeOps {
 public:
  /// Works in place on `num` and `den`.
  DeviceOps(const Plan& plan, const FinishPlans& plans, float2* num, float* den, cudaStream_t stream)
      : grid_(plan.grid()),
        box_(plan.map_box()),
        plans_(plans),
        sizes_(plans.sizes),
        num_(num),
        den_(den),
        stream_(stream),
        spectrum_(sizes_.spectrum_size),
        real_(sizes_.real_size),
        fft_work_(std::max(
            {plans.planes_forward.work_bytes(), plans.planes_inverse.work_bytes(), plans.along_z.work_bytes()})) {
    for (const FftPlan* fft : {&plans.planes_forward, &plans.planes_inverse, &plans.along_z}) {
      fft->use_work_area(fft_work_.data());
    }
    // cuFFT may pack two real planes into one transform, so even the spare ones must be finite.
    spectrum_.zero(stream);
    real_.zero(stream);
    if (plan.symmetry().grid_operators.size() > 1) {
      average_orbits(grid_, grid_group(plan.symmetry().grid_operators), num, den, stream);
    }
    if (plan.settings().fast) {
      convolve_in_place(plan.blob(), num);
      convolve_in_place(plan.blob(), den);
      spectrum_.zero(stream);
    }
  }

  DeviceArray<float> take_map() { return std::move(slots_[static_cast<int>(Slot::map)]); }

  std::vector<double> shell_totals(int shell_count) override {
    std::vector<double> by_plane(std::size_t{1} * grid_.size * shell_count);
    partial_sums_.reserve(std::max<std::size_t>(by_plane.size(), kDotParts));
    plane_shell_totals(grid_, den_, shell_count, partial_sums_.data(), stream_);
    partial_sums_.fetch(by_plane, stream_);
    std::vector<double> totals(shell_count);
    for (std::size_t i = 0; i < by_plane.size(); ++i) totals[i % shell_count] += by_plane[i];
    return totals;
  }

  void synthesize(const Divisor* divisor, std::span<const double> radial, Slot out) override {
    const float* factors = upload(radial, radial_);
    divide_spectrum(work(), num_, divisor == nullptr ? DeviceDivisor{} : upload(*divisor), stream_);
    inverse_and_crop(factors, out);
  }

  void prepare_normal(std::span<const double> radial, std::span<const double> ridge) override {
    const float* factors = upload(radial, radial_);
    const float* ridges = upload(ridge, by_shell_);
    apply_factors(work(), den_, false, stream_);
    along_z(false);
    for (int call = 0; call < sizes_.calls; ++call) {
      plans_.planes_inverse.inverse(spectrum_planes(call), real_.data());
      scale_planes(real_planes(call), inverse_scale(), factors, stream_);
      plans_.planes_forward.forward(real_.data(), spectrum_planes(call));
    }
    along_z(true);
    store_factors(work(), ridges, transfer(), stream_);
  }

  void apply_normal(Slot in, Slot out) override {
    pad_and_transform(in);
    apply_factors(work(), transfer(), true, stream_);
    inverse_and_crop(nullptr, out);
  }

  void divide(const Divisor& divisor, Slot in, Slot out) override {
    const DeviceDivisor on_device = upload(divisor);
    pad_and_transform(in);
    divide_spectrum(work(), nullptr, on_device, stream_);
    inverse_and_crop(nullptr, out);
  }

  double dot(Slot a, Slot b) override {
    partial_sums_.reserve(kDotParts);
    std::vector<double> parts(dot_parts(slot(a), slot(b), map_voxels(), partial_sums_.data(), stream_));
    partial_sums_.fetch(parts, stream_);
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }

  void combine(double a, Slot x, double b, Slot y) override {
    scale_and_add(static_cast<float>(a), slot(x), static_cast<float>(b), slot(y), map_voxels(), stream_);
  }

 private:
  std::size_t map_voxels() const { return std::size_t{1} * box_ * box_ * box_; }
  float inverse_scale() const { return static_cast<float>(std::pow(grid_.size, -3)); }
  float* transfer() const { return &num_->x; }
  WorkSpectrum work() const { return {grid_, sizes_.plane_stride, spectrum_.data()}; }

  float* slot(Slot name) {
    DeviceArray<float>& volume = slots_[static_cast<int>(name)];
    volume.reserve(map_voxels());
    return volume.data();
  }

  const float* upload(std::span<const double> table, DeviceArray<float>& place) {
    place.assign(std::vector<float>(table.begin(), table.end()), stream_);
    return place.data();
  }

  DeviceDivisor upload(const Divisor& divisor) {
    return {den_, upload(divisor.offset, by_shell_), divisor.radius_sq, static_cast<float>(divisor.least_den)};
  }

  template <class T>
  void convolve_in_place(const Blob& blob, T* values) {
    auto* result = reinterpret_cast<T*>(spectrum_.data());
    convolve(grid_, blob, values, result, stream_);
    check(cudaMemcpyAsync(values, result, grid_.voxels() * sizeof(T), cudaMemcpyDeviceToDevice, stream_));
  }

  float2* spectrum_planes(int call) const {
    return spectrum_.data() + sizes_.plane_stride * sizes_.planes_per_call * call;
  }

  RealPlanes real_planes(int call) const {
    const int first = call * sizes_.planes_per_call;
    return {grid_, first, std::min(sizes_.planes_per_call, grid_.size - first), real_.data()};
  }

  /// The map's planes lie at both ends of the padded box.
  bool meets_map(int call) const {
    const RealPlanes planes = real_planes(call);
    return planes.first <= (box_ - 1) / 2 || planes.first + planes.count > grid_.size - box_ / 2;
  }

  void along_z(bool forward) const {
    for (int call = 0; call < sizes_.calls; ++call) {
      float2* columns = spectrum_.data() + sizes_.columns_per_call * call;
      forward ? plans_.along_z.forward(columns, columns) : plans_.along_z.inverse(columns, columns);
    }
  }

  void pad_and_transform(Slot in) {
    for (int call = 0; call < sizes_.calls; ++call) {
      if (meets_map(call)) {
        const RealPlanes planes = real_planes(call);
        if (planes.count < sizes_.planes_per_call) real_.zero(stream_);
        pad_volume(planes, slot(in), box_, stream_);
        plans_.planes_forward.forward(real_.data(), spectrum_planes(call));
      } else {
        const std::size_t bytes = sizes_.plane_stride * sizes_.planes_per_call * sizeof(float2);
        check(cudaMemsetAsync(spectrum_planes(call), 0, bytes, stream_));
      }
    }
    along_z(true);
  }

  void inverse_and_crop(const float* radial, Slot out) {
    along_z(false);
    for (int call = 0; call < sizes_.calls; ++call) {
      if (!meets_map(call)) continue;
      plans_.planes_inverse.inverse(spectrum_planes(call), real_.data());
      crop_volume(real_planes(call), inverse_scale(), radial, slot(out), box_, stream_);
    }
  }

  Grid grid_;
  int box_;
  const FinishPlans& plans_;
  FinishSizes sizes_;
  float2* num_;
  float* den_;
  cudaStream_t stream_;
  DeviceArray<float2> spectrum_;
  DeviceArray<float> real_;
  DeviceArray<std::byte> fft_work_;
  std::array<DeviceArray<float>, kSlotCount> slots_;
  DeviceArray<float> radial_;
  DeviceArray<float> by_shell_;
  DeviceArray<double> partial_sums_;
};

}  // namespace

FinishPlans::FinishPlans(Grid grid, cudaStream_t stream)
    : sizes(finish_sizes(grid)),
      planes_forward({CUFFT_R2C, 2, grid.size, sizes.planes_per_call, real_side(grid), complex_side(grid, sizes)},
                     stream),
      planes_inverse({CUFFT_C2R, 2, grid.size, sizes.planes_per_call, complex_side(grid, sizes), real_side(grid)},
                     stream),
      along_z({CUFFT_C2C, 1, grid.size, static_cast<long long>(sizes.columns_per_call), column_side(sizes),
               column_side(sizes)},
              stream) {}

DeviceVolume finish_sums(const Plan& plan, const DeviceSums& sums, const FinishPlans& plans,
                         const FinishRequest& request, cudaStream_t stream) {
  const std::size_t voxels = sums.voxels();
  const DeviceSums copy(sums.grid, sums.planes, request.keep_sums ? 1 : 0);
  float2* num = request.keep_sums ? copy.num.data() : sums.num.data() + request.sums[0] * voxels;
  float* den = request.keep_sums ? copy.den.data() : sums.den.data() + request.sums[0] * voxels;
  for (std::size_t i = request.keep_sums ? 0 : 1; i < request.sums.size(); ++i) {
    const float kept = i == 0 ? 0 : 1;
    scale_and_add(1, &(sums.num.data() + request.sums[i] * voxels)->x, kept, &num->x, 2 * voxels, stream);
    scale_and_add(1, sums.den.data() + request.sums[i] * voxels, kept, den, voxels, stream);
  }
  DeviceOps ops(plan, plans, num, den, stream);
  Refinement refinement = make_map(plan, request, ops);
  check(cudaStreamSynchronize(stream));
  return {ops.take_map(), std::move(refinement)};
}

}  // namespace recfourier::gpu
