// A grid of 1700³ has 2.46 · 10⁹ voxels. Pages cost nothing until they are touched, so these tests stay small.

#include <gtest/gtest.h>
#include <sys/prctl.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "engine/planes.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/cpu/cpu_backend.hpp"
#include "support/gaussian_set.hpp"

namespace recfourier::test {
namespace {

constexpr int kBox = 850;
constexpr PlaneRange kFarEnd{1690, 2};
static_assert(std::size_t{1690} * 1700 * 851 > std::numeric_limits<int>::max());

/// Inserts one bright pixel at the centre, whose transform is 1 everywhere, in the plane ky = 0, whose rows share
/// pages.
void expect_flat_transform(Backend& backend, const Plan& plan) {
  ImageSet set{plan.optics(), {{.angles = {90, 90, 0}}}, {std::vector<float>(std::size_t{kBox} * kBox)}};
  set.images[0][kBox / 2 * kBox + kBox / 2] = 1;
  insert_all(backend, plan, set);

  const Grid grid = plan.grid();
  engine::PlaneBuffer buffer(grid, kFarEnd.count);
  const Planes planes = buffer.holding(kFarEnd);
  engine::source_of(backend, 0)(planes);
  const std::size_t on_axis = grid.index(0, 0, -grid.centre());
  EXPECT_GT(planes.den[on_axis], 100);
  EXPECT_NEAR(planes.num[on_axis].real() / planes.den[on_axis], 1, 1e-4);
  EXPECT_EQ(planes.den[on_axis + 3 * grid.row_length()], 0);

  const float once = planes.den[on_axis];
  engine::adding_to(backend, 0)(planes);
  engine::source_of(backend, 0)(planes);
  EXPECT_EQ(planes.den[on_axis], 2 * once);
}

TEST(LargeGrid, ASlabPastTwoToThe31VoxelsHoldsItsPlanes) {
  const Plan plan({}, {{.box_px = kBox}});
  expect_flat_transform(*cpu::make_backend(plan, {.slab = kFarEnd, .expected_images = 1}), plan);
}

TEST(LargeGrid, AWholeGridIsAddressedPastTwoToThe31Voxels) {
#ifdef __SANITIZE_ADDRESS__
  GTEST_SKIP() << "AddressSanitizer would touch all 30 GB";
#endif
  if (prctl(PR_SET_THP_DISABLE, 1, 0, 0, 0) != 0) GTEST_SKIP() << "huge pages would take gigabytes";
  const Plan plan({}, {{.box_px = kBox}});
  std::unique_ptr<Backend> backend;
  try {
    backend = cpu::make_backend(plan, {.expected_images = 1, .will_finish = false});
  } catch (const Error& error) {
    GTEST_SKIP() << "the system gives no 30 GB of address space: " << error.what();
  }
  expect_flat_transform(*backend, plan);
}

TEST(LargeGrid, SymmetrizingReachesPastTwoToThe31Voxels) {
  const Plan plan({.operators = point_group("d2").value_or(std::vector<Matrix3>{})}, {{.box_px = kBox}});
  const Grid grid = plan.grid();
  const auto in_plane = [&](int kx, int ky) { return grid.index(kx, ky, -grid.centre()); };
  const auto last_plane_has_one_voxel = [&](const Planes& planes) {
    engine::set_to_zero(planes);
    if (planes.range.first + planes.range.count != grid.size) return;
    planes.den[(planes.range.count - 1) * grid.plane_voxels() + in_plane(5, 7)] = 4;
  };
  // The two-fold axis on x takes the last plane to plane 1, which is in the first block.
  struct Enough {};
  const auto check = [&](const Planes& block) {
    EXPECT_EQ(block.den[grid.plane_voxels() + in_plane(5, -7)], 1);
    throw Enough{};
  };
  const std::size_t two_planes = 2 * grid.plane_voxels() * kVoxelBytes;
  EXPECT_THROW(engine::stream_symmetrized(plan, last_plane_has_one_voxel, check, two_planes, 1), Enough);
}

}  // namespace
}  // namespace recfourier::test
