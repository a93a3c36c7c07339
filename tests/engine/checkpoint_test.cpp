#include <gtest/gtest.h>

#include <array>
#include <filesystem>
#include <random>

#include "engine/rig.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::test {
namespace {

struct Stop {};

std::function<void()> stop_after(int polls) {
  return [polls]() mutable {
    if (polls-- <= 0) throw Stop{};
  };
}

TEST(Checkpoint, AStoppedRunSavesAndTheNextReadsOnlyTheRest) {
  Rig rig({}, 1, 1, 16, 200);
  rig.options.checkpoint = rig.folder / "run.ckpt";
  EXPECT_THROW(rig.run({}, stop_after(7)), Stop);
  EXPECT_LT(largest_difference(rig.run({}), rig.expected()), 1e-5);
  EXPECT_EQ(rig.images_read, 200U + 2 * 32);  // Each run also reads a sample, to recognise the input.
  EXPECT_FALSE(std::filesystem::exists(rig.options.checkpoint));
}

TEST(Checkpoint, ARunThatLeavesAnImageOutResumesFromEitherOfItsPasses) {
  Rig rig({}, 1, 1, 12, 100);
  rig.spoil(31);
  rig.options.checkpoint = rig.folder / "run.ckpt";
  // Each pass takes 50 batches.
  for (const int polls : {30, 50, 80}) {
    rig.images_read = 0;
    EXPECT_THROW(rig.run({}, stop_after(polls)), Stop);
    EXPECT_LT(largest_difference(rig.run_ranks({{}, {}}), rig.expected()), 1e-5) << polls;
    EXPECT_EQ(rig.images_read, 100U + 99 + 2 * 32) << polls;
  }
}

TEST(Checkpoint, ARunCanResumeWithAnyOtherSlabsClassesAndDevices) {
  Rig rig({}, 3, 2, 12, 80);
  rig.spoil(5);
  rig.spoil(402);
  rig.options.checkpoint = rig.folder / "run.ckpt";
  const Maps expected = rig.expected();
  const std::array<Card, 5> cards{{{}, {.planes = 100, .count = 2}, {.planes = 52}, {.planes = 20}, {.planes = 14}}};
  for (const unsigned seed : {1, 2, 3}) {
    std::mt19937 random(seed);
    Maps maps;
    int stops = 0;
    while (maps.empty()) {
      try {
        // A run loads what is complete before it goes on, so later ones get more time.
        maps =
            rig.run(cards.at(random() % cards.size()), stop_after(1 + static_cast<int>(random() % (60 + 30 * stops))));
      } catch (const Stop&) {
        ++stops;
      }
    }
    EXPECT_GT(stops, 0);
    EXPECT_LT(largest_difference(maps, expected), 1e-5) << seed;
  }
}

TEST(Checkpoint, AWholeGridCatchesUpWithAHalfDoneSlab) {
  Rig rig({}, 1, 1, 16, 100);
  rig.options.checkpoint = rig.folder / "run.ckpt";
  // The first slab takes 50 batches and 11 planes, so this stops in the second of three.
  EXPECT_THROW(rig.run({.planes = 11}, stop_after(50 + 11 + 5)), Stop);
  rig.images_read = 0;
  EXPECT_LT(largest_difference(rig.run({}), rig.expected()), 1e-5);
  EXPECT_EQ(rig.images_read, 90U + 100 + 32);
}

TEST(Checkpoint, OneRankThatIsToldToStopMakesAllSave) {
  Rig rig({}, 1, 1, 16, 200);
  rig.options.checkpoint = rig.folder / "run.ckpt";
  const auto stop = stop_after(4);
  const auto stop_second = [&](int rank) {
    if (rank == 1) stop();
  };
  EXPECT_THROW(rig.run_ranks({{}, {}}, stop_second), Error);
  EXPECT_LT(largest_difference(rig.run_ranks({{}, {}, {}}), rig.expected()), 1e-5);
  EXPECT_EQ(rig.images_read, 200U + 2 * 32);
}

}  // namespace
}  // namespace recfourier::test
