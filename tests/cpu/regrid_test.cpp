#include "cpu/finish/regrid.hpp"

#include <cmath>
#include <complex>
#include <numbers>
#include <random>

#include "cpu/candidates.hpp"
#include "recfourier/core/regrid.hpp"

namespace recfourier::test {
namespace {

using cpu::InstructionSet;

class Regridding : public testing::TestWithParam<InstructionSet> {
  void SetUp() override {
    if (std::ranges::count(cpu::usable_instruction_sets(), GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
  }
};

Sums random_sums(Grid grid) {
  std::mt19937 random(grid.size);
  std::uniform_real_distribution<float> value(-1, 1);
  Sums sums(grid);
  for (std::complex<float>& num : sums.num) num = {value(random), value(random)};
  for (float& den : sums.den) den = 1 + value(random);
  return sums;
}

/// Adds what RegridTurn describes to the voxel k, for a flat blob.
void add_directly(const SecondBlob& blob, const RegridTurn& turn, const Sums& from, int kx, int ky, int kz, Sums& to) {
  const Grid grid = from.grid;
  const auto q = [&](int i) {
    return 1.0 * turn.rows[i][0] * kx + 1.0 * turn.rows[i][1] * ky + 1.0 * turn.rows[i][2] * kz;
  };
  const auto nearest = [&](int i) { return static_cast<int>(std::lround(q(i))); };
  const int z = nearest(2);
  std::complex<double> num;
  double den = 0;
  for (int y = std::max(nearest(1) - 2, -grid.reach()); y <= std::min(nearest(1) + 2, grid.reach()); ++y) {
    for (int x = std::max(nearest(0) - 2, 0); x <= std::min(nearest(0) + 2, grid.reach()); ++x) {
      const double weight = blob.value({q(0) - x, q(1) - y, 0}) * (x == 0 ? 0.5 : 1);
      num += weight * std::complex<double>(from.num[grid.index(x, y, z)]);
      den += weight * from.den[grid.index(x, y, z)];
    }
  }
  num *= std::polar(1.0, -2 * std::numbers::pi * z * turn.turns_per_plane);
  to.num[grid.index(kx, ky, kz)] += std::complex<float>(turn.imaginary_sign > 0 ? num : std::conj(num));
  to.den[grid.index(kx, ky, kz)] += static_cast<float>(den);
}

Sums regridded_directly(const Plan& plan, const Sums& from) {
  const SecondBlob blob(plan);
  const int reach = from.grid.reach();
  const int radius_sq = regrid_radius_sq(plan);
  Sums result(from.grid);
  for (const RegridTurn& turn : regrid_turns(plan)) {
    for (int kz = -reach; kz <= reach; ++kz) {
      for (int ky = -reach; ky <= reach; ++ky) {
        for (int kx = 0; kx <= reach && kx * kx + ky * ky + kz * kz <= radius_sq; ++kx) {
          add_directly(blob, turn, from, kx, ky, kz, result);
        }
      }
    }
  }
  return result;
}

Planes some_planes(Sums& sums, int first, int most) {
  const int count = std::min(most, sums.grid.size - first);
  const std::size_t voxels = sums.grid.plane_voxels();
  return {{first, count}, {&sums.num[first * voxels], count * voxels}, {&sums.den[first * voxels], count * voxels}};
}

// Single planes go by rows, and more by blocks. The twist puts a block's image on the diagonal, where it is widest.
TEST_P(Regridding, FollowsTheDirectSumHoweverThePlanesAreCut) {
  for (const double padding : {2.0, 2.1}) {
    const Plan plan({.grid_padding = padding,
                     .operators = point_group("d3").value_or(std::vector<Matrix3>{}),
                     .helix = Helix{45, 1.3, 3}},
                    {{.box_px = 18}});
    Sums from = random_sums(plan.grid());
    const Sums expected = regridded_directly(plan, from);
    const int size = plan.grid().size;
    for (const auto& [from_planes, to_planes] : {std::pair{size, size}, {1, size}, {7, 19}}) {
      Sums found(plan.grid());
      for (int source = 0; source < size; source += from_planes) {
        for (int target = 0; target < size; target += to_planes) {
          cpu::add_regridded(plan, cpu::kernels_for(GetParam()), some_planes(from, source, from_planes),
                             some_planes(found, target, to_planes), 1, {});
        }
      }
      // The blob is a polynomial that follows it to 1e-4.
      EXPECT_LE(difference(found, expected).num, 1e-4) << size << " by " << from_planes;
      EXPECT_LE(difference(found, expected).den, 1e-4) << size << " by " << from_planes;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(Cpu, Regridding,
                         testing::Values(InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512),
                         [](const auto& test) { return std::string(cpu::name(test.param)); });

}  // namespace
}  // namespace recfourier::test
