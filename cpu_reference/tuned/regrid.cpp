#include "cpu_reference/tuned/regrid.hpp"

#include <algorithm>
#include <complex>
#include <numbers>
#include <vector>

#include "cpu_reference/tuned/instruction_set.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/cpu_reference/cpu_backend.hpp"

namespace recfourier::cpu {

void add_regridded(const Plan& plan, const Kernels& kernels, const Planes& from, const Planes& to, int workers,
                   const std::function<void()>& poll) {
  constexpr int kBundleRows = 8;  // A square of this many rows a side reads a part of `from` that stays in the cache.
  constexpr std::size_t kTurnsPerPoll = 16;
  const Grid grid = plan.grid();
  const int first_z = from.range.first - grid.centre();
  const RegridSource source{regrid_window(plan),
                            grid.size,
                            first_z,
                            first_z + from.range.count - 1,
                            reinterpret_cast<const float*>(from.num.data()),
                            from.den.data()};
  const std::vector<RegridTurn> turns = regrid_turns(plan);
  std::vector<std::complex<float>> phases;
  for (const RegridTurn& turn : turns) {
    for (int z = source.first_z; z <= source.last_z; ++z) {
      phases.emplace_back(std::polar(1.0, -2 * std::numbers::pi * z * turn.turns_per_plane));
    }
  }

  const int low_z = std::max(-grid.reach(), to.range.first - grid.centre());
  const int end_z = to.range.first + to.range.count - grid.centre();
  const int across = 2 * grid.reach() / kBundleRows + 1;
  for (std::size_t first = 0; first < turns.size(); first += kTurnsPerPoll) {
    if (poll) poll();
    parallel_for(across * ((end_z - low_z + kBundleRows - 1) / kBundleRows), workers, [&](int bundle, int /*worker*/) {
      const int y = bundle % across * kBundleRows - grid.reach();
      const int z = bundle / across * kBundleRows + low_z;
      for (std::size_t i = first; i < std::min(first + kTurnsPerPoll, turns.size()); ++i) {
        for (int ky = y; ky <= std::min(y + kBundleRows - 1, grid.reach()); ++ky) {
          const std::size_t at = grid.index(0, ky, z - to.range.first);
          kernels.regrid_rows(source, turns[i], reinterpret_cast<const float*>(&phases[i * from.range.count]), ky, z,
                              std::min(kBundleRows, end_z - z), reinterpret_cast<float*>(&to.num[at]), &to.den[at]);
        }
      }
    });
  }
}

void add_regridded(const Plan& plan, const Planes& from, const Planes& to, int threads) {
  add_regridded(plan, kernels_for(usable_instruction_sets().back()), from, to, threads, {});
}

}  // namespace recfourier::cpu
