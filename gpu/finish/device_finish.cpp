#include "gpu/finish/device_finish.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gpu/finish/device_total.hpp"
#include "gpu/finish/sweep_kernels.hpp"

namespace recfourier::gpu {
namespace {

FftShape::Side real_side(Grid grid) { return {grid.size, 1, 1LL * grid.size * grid.size}; }
FftShape::Side complex_side(Grid grid) { return {grid.row_length(), 1, static_cast<long long>(grid.plane_voxels())}; }

class DeviceOps final : public VolumeOps {
 public:
  DeviceOps(const Plan& plan, const FinishPlans& plans, DeviceTotal& total, Room& room, cudaStream_t stream)
      : grid_(plan.grid()),
        box_(plan.map_box()),
        plans_(plans),
        sizes_(plans.sizes),
        total_(total),
        room_(room),
        stream_(stream),
        block_(std::max(sizes_.planes_per_call * grid_.plane_voxels(),
                        std::size_t{1} * sizes_.columns_per_call * grid_.size)),
        real_(std::size_t{1} * sizes_.planes_per_call * grid_.size * grid_.size),
        fft_work_(std::max(
            {plans.planes_forward.work_bytes(), plans.planes_inverse.work_bytes(), plans.along_z.work_bytes()})) {
    for (const FftPlan* fft : {&plans.planes_forward, &plans.planes_inverse, &plans.along_z}) {
      fft->use_work_area(fft_work_.data());
    }
  }

  BulkArray<float> take_map() { return std::move(slots_[static_cast<int>(Slot::map)]); }

  void apodise(const SpaceFactor& factor) override {
    const PlaneStack num = whole(total_.own_num());
    for_columns([&](const Columns& columns) {
      load_columns(columns, num, {}, stream_);
      inverse_to(columns, num);
    });
    scale_in_real_space(num, factor);
    for_columns([&](const Columns& columns) {
      forward_from(columns, num);
      store_columns(columns, num, true, stream_);
    });
  }

  void regrid() override { total_.regrid(); }
  void average() override { total_.average(); }
  void convolve() override { total_.convolve(); }

  std::vector<ShellTotals> shell_totals(int shell_count, const Divisor* divisor) override {
    std::vector<ShellTotals> by_plane(std::size_t{1} * grid_.size * shell_count);
    shell_parts_.reserve(by_plane.size());
    plane_shell_totals(grid_, total_.num(), upload(divisor), shell_count, shell_parts_.data(), stream_);
    shell_parts_.fetch(by_plane, stream_);
    std::vector<ShellTotals> totals(shell_count);
    for (auto plane = by_plane.begin(); plane != by_plane.end(); plane += shell_count) {
      for (int shell = 0; shell < shell_count; ++shell) totals[shell] += plane[shell];
    }
    return totals;
  }

  void synthesize(const Divisor* divisor, const SpaceFactor& factor, Slot out) override {
    const DeviceDivisor divide_by = upload(divisor);
    const PlaneStack planes = map_stack();
    for_columns([&](const Columns& columns) {
      load_columns(columns, whole(total_.num()), divide_by, stream_);
      inverse_to(columns, planes);
    });
    crop_to(out, on_device(factor));
  }

  void prepare_normal(const SpaceFactor& factor) override {
    total_.drop_num();
    // The slots are read more often than T, so they have the first claim on the device.
    for (int name = 0; name < kSlotCount; ++name) slot(static_cast<Slot>(name));
    transfer_ = {room_, grid_.voxels()};
    // den is real and even, and so is its transform: the planes z >= 0 are enough.
    const PlaneStack half{map_stack().data, 0, grid_.row_length(), true};
    for_columns([&](const Columns& columns) {
      load_columns(columns, total_.den(), stream_);
      inverse_to(columns, half);
    });
    scale_in_real_space(half, factor);
    for_columns([&](const Columns& columns) {
      forward_from(columns, half);
      store_columns(columns, transfer_.data(), stream_);
    });
  }

  void apply_normal(std::span<const double> offset, Slot in, Slot out) override {
    filter({transfer_.data(), upload(offset, by_shell_), 0, 0}, true, in, out);
  }

  void divide(const Divisor& divisor, Slot in, Slot out) override { filter(upload(&divisor), false, in, out); }

  double dot(Slot a, Slot b) override {
    dot_parts_.reserve(kDotParts);
    std::vector<double> parts(dot_parts(slot(a), slot(b), sizes_.map_voxels, dot_parts_.data(), stream_));
    dot_parts_.fetch(parts, stream_);
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }

  void combine(double a, Slot x, double b, Slot y) override {
    scale_and_add(static_cast<float>(a), slot(x), static_cast<float>(b), slot(y), sizes_.map_voxels, stream_);
  }

 private:
  float inverse_scale() const { return static_cast<float>(std::pow(grid_.size, -3)); }
  PlaneStack whole(float2* data) const { return {data, -grid_.centre(), grid_.size, false}; }

  PlaneStack map_stack() {
    if (stack_.size() == 0) stack_ = {room_, sizes_.stack_planes * grid_.plane_voxels()};
    return {stack_.data(), -(box_ / 2), box_, false};
  }

  float* slot(Slot name) {
    BulkArray<float>& volume = slots_[static_cast<int>(name)];
    if (volume.size() == 0) volume = {room_, sizes_.map_voxels};
    return volume.data();
  }

  const float* upload(std::span<const double> table, DeviceArray<float>& place) {
    place.assign(std::vector<float>(table.begin(), table.end()), stream_);
    return place.data();
  }

  DeviceDivisor upload(const Divisor* divisor) {
    if (divisor == nullptr) return {total_.den(), nullptr, 0, 0};
    return {total_.den(), upload(divisor->offset, by_shell_), divisor->radius_sq,
            static_cast<float>(divisor->least_den), divisor->lift.empty() ? nullptr : upload(divisor->lift, lift_)};
  }

  template <class Work>
  void for_columns(const Work& work) const {
    for (std::size_t first = 0; first < grid_.plane_voxels(); first += sizes_.columns_per_call) {
      work(Columns{grid_, static_cast<unsigned>(first), sizes_.columns_per_call, block_.data()});
    }
  }

  template <class Work>
  void for_planes(const PlaneStack& stack, const Work& work) const {
    const int step = sizes_.planes_per_call;
    for (int i = 0; i < stack.count; i += step) {
      work(PlaneBlock{grid_, stack.first_z + i, std::min(step, stack.count - i), step, real_.data(), block_.data()});
    }
  }

  void forward_from(const Columns& columns, const PlaneStack& stack) const {
    load_columns(columns, stack, {}, stream_);
    plans_.along_z.forward(columns.data, columns.data);
  }

  void inverse_to(const Columns& columns, const PlaneStack& stack) const {
    plans_.along_z.inverse(columns.data, columns.data);
    store_columns(columns, stack, false, stream_);
  }

  void forward_to(const PlaneBlock& block, const PlaneStack& stack) const {
    plans_.planes_forward.forward(block.real, block.transforms);
    store_planes(block, stack, stream_);
  }

  void inverse_from(const PlaneBlock& block, const PlaneStack& stack) const {
    load_planes(block, stack, stream_);
    plans_.planes_inverse.inverse(block.transforms, block.real);
  }

  DeviceFactor on_device(const SpaceFactor& factor) {
    return {factor.radial.empty() ? nullptr : upload(factor.radial, radial_),
            factor.ring.empty() ? nullptr : upload(factor.ring, ring_)};
  }

  void scale_in_real_space(const PlaneStack& stack, const SpaceFactor& factor) {
    const DeviceFactor factors = on_device(factor);
    for_planes(stack, [&](const PlaneBlock& block) {
      inverse_from(block, stack);
      scale_planes(block, inverse_scale(), factors, stream_);
      forward_to(block, stack);
    });
  }

  void filter(const DeviceDivisor& factors, bool normal, Slot in, Slot out) {
    const PlaneStack planes = map_stack();
    for_planes(planes, [&, volume = slot(in)](const PlaneBlock& block) {
      pad_volume(block, volume, box_, stream_);
      forward_to(block, planes);
    });
    // A tile's rows are too short for the bus.
    if (plans_.in_tiles && stack_.on_device() && (normal ? transfer_.on_device() : total_.den_on_device())) {
      filter_stack(plans_.in_tiles->fft(), planes, factors, normal, stream_);
    } else {
      for_columns([&](const Columns& columns) {
        forward_from(columns, planes);
        filter_columns(columns, factors, normal, stream_);
        inverse_to(columns, planes);
      });
    }
    crop_to(out, {});
  }

  void crop_to(Slot out, DeviceFactor factor) {
    const PlaneStack planes = map_stack();
    for_planes(planes, [&, volume = slot(out)](const PlaneBlock& block) {
      inverse_from(block, planes);
      crop_volume(block, inverse_scale(), factor, volume, box_, stream_);
    });
  }

  Grid grid_;
  int box_;
  const FinishPlans& plans_;
  const FinishSizes& sizes_;
  DeviceTotal& total_;
  Room& room_;
  cudaStream_t stream_;
  DeviceArray<float2> block_;  ///< Of columns or of planes.
  DeviceArray<float> real_;
  DeviceArray<std::byte> fft_work_;
  BulkArray<float2> stack_;
  BulkArray<float> transfer_;
  std::array<BulkArray<float>, kSlotCount> slots_;
  DeviceArray<float> radial_;
  DeviceArray<float> ring_;
  DeviceArray<float> by_shell_;
  DeviceArray<float> lift_;
  DeviceArray<ShellTotals> shell_parts_;
  DeviceArray<double> dot_parts_;
};

/// The finish reads num three times and den at every step, so the nums leave first, and the request's own last.
void make_room(std::span<DevicePair> pairs, const FinishRequest& request, std::size_t bytes, Room& room,
               cudaStream_t stream) {
  const auto evict = [&](auto DevicePair::*member, bool requested) {
    for (int sum = 0; sum < std::ssize(pairs) && !room.fits(bytes); ++sum) {
      if ((std::ranges::count(request.sums, sum) > 0) == requested) (pairs[sum].*member).move_to_host(room, stream);
    }
  };
  evict(&DevicePair::num, false);
  evict(&DevicePair::den, false);
  evict(&DevicePair::num, true);
  evict(&DevicePair::den, true);
}

}  // namespace

FinishPlans::FinishPlans(const Plan& plan, cudaStream_t stream)
    : sizes(plan),
      planes_forward(
          {CUFFT_R2C, 2, sizes.grid.size, sizes.planes_per_call, real_side(sizes.grid), complex_side(sizes.grid)},
          stream),
      planes_inverse(
          {CUFFT_C2R, 2, sizes.grid.size, sizes.planes_per_call, complex_side(sizes.grid), real_side(sizes.grid)},
          stream),
      along_z({CUFFT_C2C,
               1,
               sizes.grid.size,
               sizes.columns_per_call,
               {0, sizes.columns_per_call, 1},
               {0, sizes.columns_per_call, 1}},
              stream),
      in_tiles(TileFftPlan::make(sizes.grid.size, stream)) {}

DeviceVolume finish_sums(const Plan& plan, std::span<DevicePair> pairs, const FinishPlans& plans,
                         const FinishRequest& request, Room& room, cudaStream_t stream) {
  // A last finish frees every pair but one as it adds them up.
  std::size_t freed_bytes = 0;
  for (const int sum : std::span(request.sums).subspan(1)) {
    if (request.keep_sums) break;
    freed_bytes += (pairs[sum].num.on_device() ? pairs[sum].num.bytes() : 0) +
                   (pairs[sum].den.on_device() ? pairs[sum].den.bytes() : 0);
  }
  const std::size_t bytes = plans.sizes.bulk_bytes(request.keep_sums, request.sums.size() > 1);
  make_room(pairs, request, bytes - std::min(bytes, freed_bytes), room, stream);

  DeviceTotal total(plan, plans.sizes, pairs, request, room, stream);
  DeviceOps ops(plan, plans, total, room, stream);
  const Convergence convergence = make_map(plan, request, ops);
  check(cudaStreamSynchronize(stream));
  return {ops.take_map(), convergence};
}

}  // namespace recfourier::gpu
