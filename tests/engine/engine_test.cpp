#include <gtest/gtest.h>

#include <algorithm>
#include <random>

#include "engine/planes.hpp"
#include "engine/rig.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::test {
namespace {

/// Only the order of float32 additions differs between the ways of cutting a job.
constexpr double kSameMap = 1e-5;

Settings with_group(const char* name) { return {.operators = point_group(name).value_or(std::vector<Matrix3>{})}; }

struct Case {
  const char* name;
  Settings settings;
  int box = 16;
};

std::ostream& operator<<(std::ostream& out, const Case& each) { return out << each.name; }

class CutJob : public testing::TestWithParam<Case> {};

TEST_P(CutJob, SlabsFinishedOnTheHostGiveTheSameMap) {
  Rig rig(GetParam().settings, 1, 1, GetParam().box);
  EXPECT_LT(largest_difference(rig.run({.planes = 7}), rig.expected()), kSameMap);
  EXPECT_GE(rig.passes, 3);
}

TEST_P(CutJob, HalvesFinishedInScratchFilesGiveTheSameMaps) {
  Rig rig(GetParam().settings, 1, 2, GetParam().box);
  EXPECT_LT(largest_difference(rig.run({.planes = 24, .host_has_room = false}), rig.expected()), kSameMap);
}

INSTANTIATE_TEST_SUITE_P(Settings, CutJob,
                         testing::Values(Case{"plain", {}}, Case{"xmipp", {.method = Method::xmipp}},
                                         Case{"fast", {.method = Method::xmipp, .fast = true}},
                                         Case{"odd_grid", {.image_padding = 1.5, .grid_padding = 1.5}, 14},
                                         Case{"odd_box", {}, 15}, Case{"smaller_map", {.box = 12}},
                                         Case{"ctf", {.ctf = CtfMode::weighted}}, Case{"d2", with_group("d2")},
                                         Case{"t", with_group("t")}),
                         [](const auto& test) { return test.param.name; });

TEST(Engine, AWholeGridCanBeFinishedOnTheHost) {
  Rig rig;
  EXPECT_LT(largest_difference(rig.run({.planes = 33}), rig.expected()), kSameMap);
  EXPECT_EQ(rig.passes, 1);
}

TEST(Engine, ClassesShareAPassAsFarAsTheyFitAndEachImageIsReadOnce) {
  Rig rig({}, 5, 2, 12, 80);
  const Maps expected = rig.expected();
  for (const auto& [planes, passes] : {std::pair{1000U, 1}, {2 * 48 + 4U, 3}, {48 + 4U, 5}, {48U, 5}}) {
    rig.images_read = 0;
    EXPECT_LT(largest_difference(rig.run({.planes = planes}), expected), kSameMap) << planes;
    EXPECT_EQ(rig.passes, passes);
    EXPECT_EQ(rig.images_read, 800U);
  }
}

TEST(Engine, BrightImagesAreLeftOutOfEveryPassAndDevice) {
  Rig rig({}, 2, 2, 12, 80);
  for (const std::uint32_t id : {0, 1, 319}) rig.spoil(id);
  const Maps expected = rig.expected();
  for (const Card card : {Card{.count = 3}, Card{.planes = 52}, Card{.planes = 20, .count = 2}}) {
    EXPECT_LT(largest_difference(rig.run(card), expected), kSameMap) << card.planes;
  }
  EXPECT_LT(largest_difference(rig.run_ranks({{}, {.planes = 20}}), expected), kSameMap);
}

TEST(Engine, SeveralDevicesShareTheParticles) {
  Rig rig({}, 2, 2, 12, 80);
  const Maps expected = rig.expected();
  EXPECT_LT(largest_difference(rig.run({.count = 3}), expected), kSameMap);
  EXPECT_EQ(rig.images_read, 320U);
  EXPECT_LT(largest_difference(rig.run({.planes = 20, .count = 2}), expected), kSameMap);
}

TEST(Engine, ThereCanBeMoreDevicesThanParticles) {
  Rig rig({.method = Method::xmipp}, 1, 1, 12, 2);
  EXPECT_LT(largest_difference(rig.run({.count = 4}), rig.expected()), kSameMap);
}

TEST(Engine, TheBitsDoNotDependOnThreads) {
  Rig rig(with_group("c4"));
  const auto run = [&](int threads) {
    return rig.run({.planes = 12, .count = 2, .host_has_room = false, .threads = threads});
  };
  EXPECT_EQ(largest_difference(run(1), run(6)), 0);
}

TEST(Engine, RanksFollowTheOneWithTheLeastMemory) {
  Rig rig({}, 2, 1, 12, 80);
  const Maps expected = rig.expected();
  EXPECT_LT(largest_difference(rig.run_ranks({{}, {}, {}}), expected), kSameMap);
  EXPECT_EQ(rig.passes, 1);
  EXPECT_LT(largest_difference(rig.run_ranks({{}, {.planes = 30}}), expected), kSameMap);
  EXPECT_EQ(rig.passes, 2);
  EXPECT_LT(largest_difference(rig.run_ranks({{}, {.planes = 9}, {.planes = 30}}), expected), kSameMap);
  EXPECT_EQ(rig.passes, 6);
}

TEST(Planes, SymmetrizingInBlocksMatchesTheWholeGridInMemory) {
  for (const char* group : {"c2", "c4", "d2", "ci", "cs", "t", "o", "oh"}) {
    for (const double padding : {1.5, 2.0}) {
      Settings settings = with_group(group);
      settings.grid_padding = padding;
      const Plan plan(settings, {{.box_px = 10}});
      const Grid grid = plan.grid();
      Sums sums(grid);
      std::mt19937 random(1);
      std::normal_distribution<float> normal;
      for (int z = -grid.reach(); z <= grid.reach(); ++z) {
        for (int y = -grid.reach(); y <= grid.reach(); ++y) {
          for (int x = 0; x <= grid.reach(); ++x) {
            const bool real = x == 0 && y == 0 && z == 0;
            sums.num[grid.index(x, y, z)] = {normal(random), real ? 0 : normal(random)};
            sums.den[grid.index(x, y, z)] = normal(random);
          }
        }
      }

      Sums found(grid);
      const auto part = [&](Sums& whole, PlaneRange range) {
        const std::size_t first = range.first * grid.plane_voxels();
        const std::size_t count = range.count * grid.plane_voxels();
        return Planes{range, {whole.num.data() + first, count}, {whole.den.data() + first, count}};
      };
      engine::stream_symmetrized(
          plan,
          [&](const Planes& planes) {
            engine::set_to_zero(planes);
            engine::add(part(sums, planes.range), planes);
          },
          [&](const Planes& planes) { engine::add(planes, part(found, planes.range)); },
          3 * grid.plane_voxels() * kVoxelBytes, 2);

      symmetrize(sums, plan.symmetry().grid_operators, 1);
      EXPECT_LT(difference(found, sums).num, 1e-6) << group << " " << padding;
      EXPECT_LT(difference(found, sums).den, 1e-6) << group << " " << padding;
    }
  }
}

}  // namespace
}  // namespace recfourier::test
