#include "cpu/finish/regrid.hpp"

#include <algorithm>
#include <complex>
#include <numbers>
#include <span>
#include <vector>

#include "cpu/insert/inserter.hpp"
#include "cpu/instruction_set.hpp"
#include "cpu/parallel.hpp"
#include "recfourier/cpu/cpu_backend.hpp"

namespace recfourier::cpu {
namespace {

/// Adds some turns of the source to the sums.
class Regridder {
 public:
  Regridder(const Kernels& kernels, const RegridSource& source, std::span<const RegridTurn> turns, const SumsView& sums,
            int workers)
      : kernels_(kernels), source_(source), turns_(turns), sums_(sums), workers_(workers) {
    for (const RegridTurn& turn : turns) {
      for (int z = source.first_z; z <= source.last_z; ++z) {
        phases_.emplace_back(std::polar(1.0, -2 * std::numbers::pi * z * turn.turns_per_plane));
      }
    }
  }

  void add_by_rows() const {
    // A square of this many rows a side reads a part of the source that stays in the cache.
    for_each_box({sums_.grid.row_length(), 8, 8}, [&](const Index3& corner, const SumsWindow& rows, int /*worker*/) {
      for (std::size_t i = 0; i < turns_.size(); ++i) {
        for (int y = 0; y < rows.count[1]; ++y) {
          for (int z = 0; z < rows.count[2]; ++z) {
            const std::size_t at = z * rows.plane_voxels + y * rows.row_voxels;
            kernels_.regrid_row(source_, turns_[i], phases(i), corner[1] + y, corner[2] + z, rows.num + 2 * at,
                                rows.den + at);
          }
        }
      }
    });
  }

  void add_by_flat_blocks(Scratch& scratch) const {
    for_each_box({kFlatEdge, kFlatEdge, kMaxLanes}, [&](const Index3& corner, const SumsWindow& block, int worker) {
      kernels_.regrid_flat(source_, turns_.data(), phases(0), static_cast<int>(turns_.size()), corner.data(), block,
                           scratch.of(worker));
    });
  }

 private:
  const float* phases(std::size_t turn) const {
    return reinterpret_cast<const float*>(&phases_[turn * phases_.size() / turns_.size()]);
  }

  /// Whether the source can add to any voxel of a box.
  bool reaches(const Index3& corner, const Index3& extent) const {
    int nearest_sq = 0;
    for (int axis = 0; axis < 3; ++axis) {
      const int nearest = std::clamp(0, corner[axis], corner[axis] + extent[axis] - 1);
      nearest_sq += nearest * nearest;
    }
    const auto meets = [&](int first_z, int last_z) { return corner[2] <= last_z && corner[2] + extent[2] > first_z; };
    return nearest_sq <= source_.window.radius_sq &&
           (!source_.window.flat || meets(source_.first_z, source_.last_z) || meets(-source_.last_z, -source_.first_z));
  }

  /// Calls task(corner, window, worker) for the boxes of this extent that the source reaches.
  template <class Task>
  void for_each_box(const Index3& extent, const Task& task) const {
    const Index3 low = sums_.low();
    const Index3 high = sums_.high();
    const auto count = [&](int axis) { return (high[axis] - low[axis] + extent[axis] - 1) / extent[axis]; };
    parallel_for(count(1) * count(2), workers_, [&](int row, int worker) {
      Index3 corner{low[0], low[1] + row % count(1) * extent[1], low[2] + row / count(1) * extent[2]};
      for (Index3 skip{}; corner[0] < high[0] && reaches(corner, extent); corner[0] += extent[0]) {
        task(corner, sums_.window(corner, extent, skip), worker);
      }
    });
  }

  const Kernels& kernels_;
  RegridSource source_;
  std::span<const RegridTurn> turns_;
  SumsView sums_;
  int workers_;
  std::vector<std::complex<float>> phases_;
};

}  // namespace

void add_regridded(const Plan& plan, const Kernels& kernels, const Planes& from, const Planes& to, int workers,
                   const std::function<void()>& poll) {
  constexpr std::size_t kTurnsPerPoll = 16;
  const Grid grid = plan.grid();
  const int first_z = from.range.first - grid.centre();
  const RegridSource source{regrid_window(plan),
                            grid.size,
                            first_z,
                            first_z + from.range.count - 1,
                            reinterpret_cast<const float*>(from.num.data()),
                            from.den.data()};
  const SumsView sums{grid, to.range, to.num.data(), to.den.data()};
  const std::vector<RegridTurn> turns = regrid_turns(plan);
  // A block takes as long for one plane as for a vector of them.
  const bool by_blocks =
      source.window.flat && 4 * std::min(from.range.count, to.range.count) >= std::max(kernels.lanes, 8);
  Scratch scratch(workers, by_blocks ? kFlatScratchFloats : 0);
  for (std::size_t first = 0; first < turns.size(); first += kTurnsPerPoll) {
    if (poll) poll();
    const auto some = std::span(turns).subspan(first, std::min(kTurnsPerPoll, turns.size() - first));
    const Regridder regridder(kernels, source, some, sums, workers);
    if (by_blocks) {
      regridder.add_by_flat_blocks(scratch);
    } else {
      regridder.add_by_rows();
    }
  }
}

void add_regridded(const Plan& plan, const Planes& from, const Planes& to, int threads) {
  add_regridded(plan, kernels_for(usable_instruction_sets().back()), from, to, threads, {});
}

}  // namespace recfourier::cpu
