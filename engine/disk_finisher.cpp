#include "engine/disk_finisher.hpp"

#include <fmt/core.h>
#include <sys/statvfs.h>

#include <algorithm>
#include <cerrno>
#include <cstring>
#include <optional>

#include "engine/disk_finish.hpp"
#include "engine/scratch.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/scoped_timer.hpp"
#include "recfourier/engine/memory_plan.hpp"

namespace recfourier::engine {
namespace {

std::size_t map_bytes(const Plan& plan) { return sizeof(float) * plan.map_box() * plan.map_box() * plan.map_box(); }

/// to(k) += factor · from(k + d), where d = (dx, dy, the planes' distance).
/// `mirror` is the plane opposite `from`, which holds the voxels with kx < 0.
void add_shifted(Grid grid, const Planes& from, const Planes& mirror, int dx, int dy, float factor, const Planes& to) {
  const int reach = grid.reach();
  const auto at = [&](int kx, int ky) { return grid.index(kx, ky, -grid.centre()); };
  for (int ky = std::max(-reach, -reach - dy); ky <= std::min(reach, reach - dy); ++ky) {
    for (int kx = std::max(0, -reach - dx); kx <= std::min(reach, reach - dx); ++kx) {
      const int x = kx + dx;
      const int y = ky + dy;
      to.num[at(kx, ky)] += factor * (x < 0 ? std::conj(mirror.num[at(-x, -y)]) : from.num[at(x, y)]);
      to.den[at(kx, ky)] += factor * (x < 0 ? mirror.den[at(-x, -y)] : from.den[at(x, y)]);
    }
  }
}

/// The convolution with the blob that --fast leaves to the end.
ScratchSums convolved(const ScratchSums& sums, const Blob& blob) {
  const Grid grid = sums.grid;
  const int reach = grid.reach();
  const int radius = static_cast<int>(blob.shape().radius_voxels);
  ScratchSums result(grid);
  std::array buffers{PlaneBuffer(grid, 1), PlaneBuffer(grid, 1), PlaneBuffer(grid, 1)};
  for (int kz = -reach; kz <= reach; ++kz) {
    const Planes to = buffers[0].holding({grid.centre() + kz, 1});
    set_to_zero(to);
    for (int z = std::max(-reach, kz - radius); z <= std::min(reach, kz + radius); ++z) {
      const Planes from = buffers[1].holding({grid.centre() + z, 1});
      const Planes mirror = buffers[2].holding({grid.centre() - z, 1});
      sums.read(from);
      sums.read(mirror);
      for (int dy = -radius; dy <= radius; ++dy) {
        for (int dx = -radius; dx <= radius; ++dx) {
          const auto factor = static_cast<float>(blob.value(dx * dx + dy * dy + (z - kz) * (z - kz)));
          if (factor != 0) add_shifted(grid, from, mirror, dx, dy, factor, to);
        }
      }
    }
    result.write(to);
  }
  return result;
}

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
    const ScratchSums* ready = &sums_[request.sums.front()];
    std::optional<ScratchSums> prepared;
    if (request.sums.size() > 1 || plan_.symmetry().grid_operators.size() > 1) {
      ready = &prepared.emplace(symmetrized_total(request));
    }
    if (plan_.settings().fast) ready = &prepared.emplace(convolved(*ready, plan_.blob()));
    return finish_on_disk(plan_, *ready, request, options_.memory_bytes, options_.threads);
  }

 private:
  ScratchSums symmetrized_total(const FinishRequest& request) const {
    const Grid grid = plan_.grid();
    ScratchSums result(grid);
    PlaneBuffer term(grid, chunk_planes(grid));
    const auto read_total = [&](const Planes& chunk) {
      set_to_zero(chunk);
      for (const int sum : request.sums) {
        sums_[sum].read(term.holding(chunk.range));
        add(term.holding(chunk.range), chunk);
      }
    };
    const auto write = [&](const Planes& block) {
      if (request.poll) request.poll();
      result.write(block);
    };
    stream_symmetrized(plan_, read_total, write, options_.memory_bytes, options_.threads);
    return result;
  }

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
  // The sums, their symmetrized total, and as much again for the transforms or the convolution.
  const std::size_t needed = (sum_count + 2) * plan.grid().voxels() * kVoxelBytes + kSlotCount * map_bytes(plan);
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
