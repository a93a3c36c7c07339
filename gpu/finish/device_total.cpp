#include "gpu/finish/device_total.hpp"

#include <algorithm>
#include <type_traits>
#include <utility>

#include "gpu/finish/volume_kernels.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::gpu {

/// Whether a new num or den should go on the device. The solver's arrays are read most often, then den, then num.
template <class T>
bool DeviceTotal::has_room() const {
  return room_.fits(sizes_.grid.voxels() * sizeof(T),
                    std::is_same_v<T, float> ? sizes_.solver_bytes() : sizes_.beside_num_bytes());
}

template <class T>
DeviceTotal::Part<T> DeviceTotal::add_up(BulkArray<T> DevicePair::*member, std::span<DevicePair> pairs) {
  const std::vector<int>& sums = request_.sums;
  BulkArray<T>& first = pairs[sums[0]].*member;
  const bool can_stay = first.on_device() || !has_room<T>();
  if (can_stay && request_.keep_sums && sums.size() == 1) return {.borrowed = &first};

  Part<T> total;
  if (can_stay && !request_.keep_sums && std::ranges::count(sums, sums[0]) == 1) {
    total.owned = std::move(first);
  } else {
    total.owned = BulkArray<T>(room_, first.size(), has_room<T>());
    total.owned.copy_from(first.data(), stream_);
  }
  for (const int sum : std::span(sums).subspan(1)) {
    scale_and_add(1, reinterpret_cast<const float*>((pairs[sum].*member).data()), 1,
                  reinterpret_cast<float*>(total.owned.data()), total.owned.bytes() / sizeof(float), stream_);
  }
  for (const int sum : sums) {
    if (!request_.keep_sums) pairs[sum].*member = {};
  }
  return total;
}

template <class T>
T* DeviceTotal::own(Part<T>& part) {
  if (part.borrowed != nullptr) {
    part.owned = BulkArray<T>(room_, part.borrowed->size(), has_room<T>());
    part.owned.copy_from(std::exchange(part.borrowed, nullptr)->data(), stream_);
  }
  return part.owned.data();
}

template float2* DeviceTotal::own(Part<float2>& part);

DeviceTotal::DeviceTotal(const Plan& plan, const FinishSizes& sizes, std::span<DevicePair> pairs,
                         const FinishRequest& request, Room& room, cudaStream_t stream)
    : plan_(plan),
      sizes_(sizes),
      request_(request),
      room_(room),
      stream_(stream),
      den_(add_up(&DevicePair::den, pairs)),
      num_(add_up(&DevicePair::num, pairs)) {}

void DeviceTotal::regrid() {
  const Grid grid = sizes_.grid;
  DeviceArray<RegridTurn> turns;
  turns.assign(regrid_turns(plan_), stream_);

  // Turned reads are too scattered for the bus, so sums in host memory come to the device in slabs.
  const bool staged = !num_.array().on_device() || !den_.array().on_device();
  const std::size_t plane_bytes = grid.plane_voxels() * kVoxelBytes;
  const std::size_t least_bytes = staged ? std::min(room_.free_bytes(), plane_bytes * divide_up(grid.size, 8)) : 0;
  DevicePair result;
  result.den = {room_, grid.voxels(), room_.fits(grid.voxels() * sizeof(float), least_bytes)};
  result.num = {room_, grid.voxels(), room_.fits(grid.voxels() * sizeof(float2), least_bytes)};
  const auto step =
      static_cast<int>(staged ? std::clamp<std::size_t>(room_.free_bytes() / plane_bytes, 1, grid.size) : grid.size);
  const std::size_t slab_voxels = staged ? step * grid.plane_voxels() : 0;
  const DevicePair slab{{room_, slab_voxels, true}, {room_, slab_voxels, true}};

  for (int first = 0; first < grid.size; first += step) {
    const int count = std::min(step, grid.size - first);
    const auto on_device = [&]<class T>(const T* planes, const BulkArray<T>& stage) -> const T* {
      planes += first * grid.plane_voxels();
      if (!staged) return planes;
      check(cudaMemcpyAsync(stage.data(), planes, count * grid.plane_voxels() * sizeof(T), cudaMemcpyDefault, stream_));
      return stage.data();
    };
    gpu::regrid({grid, regrid_window(plan_), turns.data(), static_cast<int>(turns.size()), first - grid.centre(),
                 first + count - 1 - grid.centre(), on_device(num(), slab.num), on_device(den(), slab.den),
                 result.num.data(), result.den.data(), first > 0},
                stream_);
  }
  num_ = {.owned = std::move(result.num)};
  den_ = {.owned = std::move(result.den)};
}

void DeviceTotal::average() {
  float* den = own(den_);
  average_orbits(sizes_.grid, grid_group(plan_.symmetry().grid_operators), own(num_), den, stream_);
}

void DeviceTotal::convolve() {
  const auto replace = [&]<class T>(Part<T>& part) {
    BulkArray<T> result(room_, sizes_.grid.voxels());
    gpu::convolve(sizes_.grid, plan_.blob(), part.array().data(), result.data(), stream_);
    part = {.owned = std::move(result)};
  };
  replace(den_);
  replace(num_);
}

}  // namespace recfourier::gpu
