#include "gpu/finish/finish_sizes.hpp"

#include <algorithm>

#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/regrid.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::gpu {

std::size_t fft_work_factor(int size) {
  for (const int prime : {2, 3, 5, 7}) {
    while (size % prime == 0) size /= prime;
  }
  return size == 1 ? 1 : 8;
}

FinishSizes::FinishSizes(const Plan& plan)
    : grid(plan.grid()),
      map_voxels(std::size_t{1} * plan.map_box() * plan.map_box() * plan.map_box()),
      refines_(plan.settings().refine_steps > 0),
      changes_sums_(plan.symmetry().grid_operators.size() > 1 || plan.imposes() || plan.settings().fast),
      imposes_(plan.imposes()),
      moves_(imposes_ && moves_copies(plan)),
      convolves_(plan.settings().fast) {
  // Large enough to hide its launches. Sizes that suit tiles need blocks only for arrays that cross the bus, which is
  // slower, and then device memory is scarce.
  const std::size_t bytes_per_call = std::size_t{fft_work_factor(grid.size) == 1 ? 32U : 128U} << 20;
  const std::size_t plane_bytes = grid.plane_voxels() * sizeof(float2);
  planes_per_call = static_cast<int>(std::clamp<std::size_t>(bytes_per_call / plane_bytes, 1, divide_up(grid.size, 8)));
  const std::size_t calls = divide_up(grid.size, planes_per_call);
  columns_per_call = static_cast<int>(divide_up(grid.plane_voxels(), 32 * calls) * 32);
  stack_planes = std::max(plan.map_box(), refines_ ? grid.row_length() : 0);

  const std::size_t call_bytes = std::max(planes_per_call * plane_bytes, sizeof(float2) * columns_per_call * grid.size);
  const std::size_t table_bytes =
      8 * grid.plane_voxels() * sizeof(double) +
      2 * sizeof(RegridTurn) * plan.settings().helix.value_or(Helix{}).count * plan.symmetry().coset_operators.size();
  buffer_bytes_ = call_bytes * (2 + fft_work_factor(grid.size)) + table_bytes;
}

std::size_t FinishSizes::beside_num_bytes() const {
  return stack_planes * grid.plane_voxels() * sizeof(float2) + (refines_ ? 2 : 1) * map_voxels * sizeof(float);
}

std::size_t FinishSizes::solver_bytes() const {
  return beside_num_bytes() + (refines_ ? ((kSlotCount - 2) * map_voxels + grid.voxels()) * sizeof(float) : 0);
}

std::size_t FinishSizes::bulk_bytes(bool keep_sums, bool several_pairs) const {
  const std::size_t pair_bytes = grid.voxels() * kVoxelBytes;
  const std::size_t num_bytes = grid.voxels() * sizeof(float2);
  if (keep_sums && !several_pairs && !changes_sums_) return solver_bytes();
  // The total is the finish's own, so its num makes way for T and the last slots.
  const std::size_t total_bytes = keep_sums ? pair_bytes : 0;
  const std::size_t solving = std::max(beside_num_bytes() + num_bytes, solver_bytes()) - num_bytes;
  const bool regrids_a_copy = imposes_ && (!keep_sums || several_pairs || moves_);
  return total_bytes + std::max({solving, regrids_a_copy ? pair_bytes : 0, convolves_ ? num_bytes : 0});
}

}  // namespace recfourier::gpu
