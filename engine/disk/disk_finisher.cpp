#include "engine/disk/disk_finisher.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>

#include "engine/disk/disk_finish.hpp"
#include "engine/disk/scratch.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/scoped_timer.hpp"
#include "recfourier/engine/memory_plan.hpp"

namespace recfourier::engine {
namespace {

std::size_t map_bytes(const Plan& plan) { return sizeof(float) * plan.map_box() * plan.map_box() * plan.map_box(); }

class DiskFinisher final : public Finisher {
 public:
  DiskFinisher(const Plan& plan, const BackendOptions& options) : plan_(plan), options_(options) {
    options_.memory_bytes = std::min(options.memory_bytes, good_disk_finisher_bytes(plan));
    for (int sum = 0; sum < options_.sum_count; ++sum) sums_.emplace_back(plan_.grid());
  }

  std::vector<StageTime> stage_times() override { return {{"finish", finish_s_}}; }

  void read_planes(int sum, PlaneRange planes, std::span<std::complex<float>> num, std::span<float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    sums_[sum].read({planes, num, den});
  }

  void add_planes(int sum, PlaneRange planes, std::span<const std::complex<float>> num,
                  std::span<const float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    PlaneBuffer buffer(plan_.grid(), planes.count);
    const Planes total = buffer.holding(planes);
    sums_[sum].read(total);
    std::ranges::transform(num, total.num, total.num.begin(), std::plus{});
    std::ranges::transform(den, total.den, total.den.begin(), std::plus{});
    sums_[sum].write(total);
  }

  FinishedMap finish(const FinishRequest& request) override {
    check_finish(plan_, options_, request);
    const ScopedTimer timer(finish_s_);
    ScratchTotal total(plan_, sums_, request, options_.memory_bytes, options_.threads);
    return finish_on_disk(plan_, total, request, options_.memory_bytes, options_.threads);
  }

 private:
  const Plan& plan_;
  BackendOptions options_;
  std::vector<ScratchSums> sums_;
  double finish_s_ = 0;
};

}  // namespace

std::unique_ptr<Finisher> make_disk_finisher(const Plan& plan, const BackendOptions& options) {
  return std::make_unique<DiskFinisher>(plan, options);
}

std::size_t least_disk_finisher_bytes(const Plan& plan) {
  return std::max(map_bytes(plan), 3 * plan.grid().plane_voxels() * kVoxelBytes);
}

std::size_t good_disk_finisher_bytes(const Plan& plan) {
  return std::max(least_disk_finisher_bytes(plan), plan.grid().voxels() * kVoxelBytes / 4);
}

std::string check_scratch_space(const Plan& plan, int sum_count) {
  // The sums, their total, as much again for the transforms, and one more while the total is replaced.
  const int grids = sum_count + (plan.imposes() || plan.settings().fast ? 3 : 2);
  const std::size_t needed = grids * plan.grid().voxels() * kVoxelBytes + kSlotCount * map_bytes(plan);
  const std::string folder = scratch_folder();
  struct statvfs disk {};
  const bool exists = statvfs(folder.c_str(), &disk) == 0;
  const std::size_t available = exists ? disk.f_bavail * disk.f_frsize : 0;
  if (needed <= available) return fmt::format("up to {} in {}", format_bytes(needed), folder);
  throw Error(fmt::format(
      "not enough memory for the sums, and scratch files in their place need {} bytes ({}) in {}, where {} bytes ({}) "
      "are available{}. Name another folder in TMPDIR, raise or leave out --max_memory, or use a smaller --box or "
      "--padding",
      needed, format_bytes(needed), folder, available, format_bytes(available),
      exists ? "" : fmt::format(": {}", std::strerror(errno))));
}

}  // namespace recfourier::engine
