#include "recfourier/analysis/fsc.hpp"

#include <gtest/gtest.h>

#include <cmath>
#include <numbers>
#include <random>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

Volume noise(int box, unsigned seed) {
  Volume volume(box, 2);
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (float& voxel : volume.voxels) voxel = normal(random);
  return volume;
}

/// One plane wave of frequency (1, 2, 2), which lies in shell 3.
Volume wave(int box, double phase_rad) {
  Volume volume(box, 2);
  for (int i = 0; i < box * box * box; ++i) {
    const int steps = i % box + 2 * (i / box % box) + 2 * (i / box / box);
    volume.voxels[i] = static_cast<float>(std::cos(2 * std::numbers::pi * steps / box + phase_rad));
  }
  return volume;
}

TEST(Fsc, IsTheCosineOfAPhaseDifference) {
  for (const int box : {12, 13, 14}) {
    const FscCurve curve = fourier_shell_correlation(wave(box, 0.3), wave(box, 1.4));
    ASSERT_EQ(curve.correlation.size(), box / 2 + 1U);
    EXPECT_NEAR(curve.correlation[3], std::cos(1.1), 1e-6) << box;
  }
}

TEST(Fsc, HasTheSameBitsForAnyThreadCount) {
  for (const int box : {20, 23}) {
    const Volume a = noise(box, 1);
    const Volume b = noise(box, 2);
    EXPECT_EQ(fourier_shell_correlation(a, b, 1).correlation, fourier_shell_correlation(a, b, 5).correlation);
    EXPECT_EQ(map_error(a, b, 1).fitted, map_error(a, b, 5).fitted);
  }
}

TEST(Fsc, IsZeroAgainstABlankMap) {
  EXPECT_EQ(fourier_shell_correlation(noise(8, 1), Volume(8, 2)).correlation, (std::vector<double>{1, 0, 0, 0, 0}));
}

TEST(Fsc, RefusesDifferentBoxes) {
  EXPECT_THROW(fourier_shell_correlation(noise(8, 1), noise(9, 1)), Error);
  EXPECT_THROW(map_error(noise(8, 1), noise(9, 1)), Error);
}

TEST(Resolution, IsTheFirstCrossingAfterTheMean) {
  const FscCurve curve{10, 2, {-1, 1, 0.7, 0.3, 0.9, 0.2}};
  EXPECT_DOUBLE_EQ(resolution_at(curve, 0.5).angstrom, 20 / 2.5);
  EXPECT_EQ(to_string(resolution_at(curve, 0.5)), "8.00 Å");
  EXPECT_EQ(to_string(resolution_at(curve)), "4.00 Å (the sampling limit)");
  EXPECT_TRUE(std::isinf(resolution_at({4, 2, {1, 0.1, 1}}).angstrom));
}

}  // namespace
}  // namespace recfourier
