#include "gpu/finish/device_finish.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <numeric>

#include "gpu/finish/device_total.hpp"
#include "gpu/finish/tile_sweeps.hpp"

namespace recfourier::gpu {
namespace {

class DeviceOps final : public VolumeOps {
 public:
  DeviceOps(const Plan& plan, FinishPlans& plans, DeviceTotal& total, Room& room, cudaStream_t stream)
      : grid_(plan.grid()),
        box_(plan.map_box()),
        plans_(plans),
        sizes_(plans.sizes),
        total_(total),
        room_(room),
        stream_(stream) {}

  BulkArray<float> take_map() { return std::move(slots_[static_cast<int>(Slot::map)]); }

  void apodise(const SpaceFactor& factor) override {
    const PlaneStack num{total_.own_num(), -grid_.centre(), grid_.size, false};
    Sweeps& sweep = sweeps(total_.num_on_device());
    sweep.inverse_along_z(num.data, {}, num);
    sweep.scale_in_real_space(num, inverse_scale(), on_device(factor));
    sweep.forward_along_z(num);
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
    sweeps(stack_.on_device() && total_.num_on_device() && total_.den_on_device())
        .inverse_along_z(total_.num(), divide_by, planes);
    crop_to(out, on_device(factor));
  }

  void prepare_normal(const SpaceFactor& factor) override {
    total_.drop_num();
    // The slots are read more often than T, so they have the first claim on the device.
    for (int name = 0; name < kSlotCount; ++name) slot(static_cast<Slot>(name));
    transfer_ = {room_, grid_.voxels()};
    // den is real and even, and so is its transform: the planes z >= 0 are enough.
    const PlaneStack half{map_stack().data, 0, grid_.row_length(), true};
    sweeps(stack_.on_device() && total_.den_on_device()).inverse_along_z(total_.den(), half);
    sweeps(stack_.on_device()).scale_in_real_space(half, inverse_scale(), on_device(factor));
    sweeps(stack_.on_device() && transfer_.on_device()).forward_along_z(half, transfer_.data());
  }

  void apply_normal(std::span<const double> offset, Slot in, Slot out) override {
    filter({transfer_.data(), upload(offset, by_shell_), 0, 0}, true, in, out);
  }

  void divide(const Divisor& divisor, Slot in, Slot out) override { filter(upload(&divisor), false, in, out); }

  double dot(Slot a, Slot b) override {
    dot_parts_.reserve(kDotParts);
    std::vector<double> parts(dot_parts(slot(a).data(), slot(b).data(), sizes_.map_voxels, dot_parts_.data(), stream_));
    dot_parts_.fetch(parts, stream_);
    return std::accumulate(parts.begin(), parts.end(), 0.0);
  }

  void combine(double a, Slot x, double b, Slot y) override {
    scale_and_add(static_cast<float>(a), slot(x).data(), static_cast<float>(b), slot(y).data(), sizes_.map_voxels,
                  stream_);
  }

 private:
  float inverse_scale() const { return static_cast<float>(std::pow(grid_.size, -3)); }

  Sweeps& sweeps(bool all_on_device) {
    if (plans_.in_tiles && all_on_device) {
      if (!in_tiles_) in_tiles_ = make_tile_sweeps(plans_.in_tiles->fft(), stream_);
      return *in_tiles_;
    }
    if (!plans_.in_blocks) plans_.in_blocks.emplace(sizes_, stream_);
    if (!in_blocks_) in_blocks_ = make_block_sweeps(sizes_, *plans_.in_blocks, stream_);
    return *in_blocks_;
  }

  PlaneStack map_stack() {
    if (stack_.size() == 0) stack_ = {room_, sizes_.stack_planes * grid_.plane_voxels()};
    return {stack_.data(), -(box_ / 2), box_, false};
  }

  const BulkArray<float>& slot(Slot name) {
    BulkArray<float>& volume = slots_[static_cast<int>(name)];
    if (volume.size() == 0) volume = {room_, sizes_.map_voxels};
    return volume;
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

  DeviceFactor on_device(const SpaceFactor& factor) {
    return {factor.radial.empty() ? nullptr : upload(factor.radial, radial_),
            factor.ring.empty() ? nullptr : upload(factor.ring, ring_)};
  }

  void filter(const DeviceDivisor& factors, bool normal, Slot in, Slot out) {
    const PlaneStack planes = map_stack();
    sweeps(stack_.on_device() && slot(in).on_device()).forward_planes(slot(in).data(), planes);
    sweeps(stack_.on_device() && (normal ? transfer_.on_device() : total_.den_on_device()))
        .filter_along_z(planes, factors, normal);
    crop_to(out, {});
  }

  void crop_to(Slot out, DeviceFactor factor) {
    const PlaneStack planes = map_stack();
    sweeps(stack_.on_device() && slot(out).on_device())
        .inverse_planes(planes, inverse_scale(), factor, slot(out).data());
  }

  Grid grid_;
  int box_;
  FinishPlans& plans_;
  const FinishSizes& sizes_;
  DeviceTotal& total_;
  Room& room_;
  cudaStream_t stream_;
  std::unique_ptr<Sweeps> in_tiles_;
  std::unique_ptr<Sweeps> in_blocks_;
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
    : sizes(plan), in_tiles(TileFftPlan::make(sizes.grid.size, stream)) {
  if (!in_tiles) in_blocks.emplace(sizes, stream);
}

DeviceVolume finish_sums(const Plan& plan, std::span<DevicePair> pairs, FinishPlans& plans,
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
