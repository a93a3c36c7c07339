#include "engine/disk/scratch_total.hpp"

#include <algorithm>
#include <array>
#include <utility>

#include "recfourier/cpu/cpu_backend.hpp"

namespace recfourier::engine {
namespace {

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

}  // namespace

const ScratchSums& ScratchTotal::sums() {
  return !own_ && request_.sums.size() == 1 ? pairs_[request_.sums[0]] : own();
}

ScratchSums& ScratchTotal::own() {
  if (own_) return *own_;
  ScratchSums result(plan_.grid());
  stream_planes(result.grid, {0, result.grid.size}, source(), writing_to(result));
  return own_.emplace(std::move(result));
}

void ScratchTotal::regrid() {
  const Grid grid = plan_.grid();
  const auto step =
      static_cast<int>(std::clamp<std::size_t>(memory_bytes_ / (grid.plane_voxels() * kVoxelBytes), 1, grid.size));
  ScratchSums result(grid);
  PlaneBuffer buffer(grid, step);
  for (int first = 0; first < grid.size; first += step) {
    const Planes block = buffer.holding({first, std::min(step, grid.size - first)});
    set_to_zero(block);
    stream_planes(grid, {0, grid.size}, source(), [&](const Planes& chunk) {
      if (request_.poll) request_.poll();
      cpu::add_regridded(plan_, chunk, block, threads_);
    });
    result.write(block);
  }
  own_ = std::move(result);
}

void ScratchTotal::average() {
  ScratchSums result(plan_.grid());
  stream_symmetrized(plan_, source(), writing_to(result), memory_bytes_, threads_);
  own_ = std::move(result);
}

void ScratchTotal::convolve() { own_ = convolved(sums(), plan_.blob()); }

PlaneSource ScratchTotal::source() const {
  return [this](const Planes& chunk) {
    if (own_) return own_->read(chunk);
    pairs_[request_.sums[0]].read(chunk);
    for (const int sum : std::span(request_.sums).subspan(1)) {
      PlaneBuffer term(plan_.grid(), chunk.range.count);
      pairs_[sum].read(term.holding(chunk.range));
      add(term.holding(chunk.range), chunk);
    }
  };
}

PlaneSink ScratchTotal::writing_to(ScratchSums& result) const {
  return [this, &result](const Planes& planes) {
    if (request_.poll) request_.poll();
    result.write(planes);
  };
}

}  // namespace recfourier::engine
