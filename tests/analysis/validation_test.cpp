#include "recfourier/analysis/validation.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <random>

#include "analysis/regions.hpp"
#include "analysis/spectrum.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::analysis {
namespace {

Volume noise(int box, unsigned seed) {
  Volume volume(box, 2);
  std::mt19937 random(seed);
  std::normal_distribution<float> normal;
  for (float& voxel : volume.voxels) voxel = normal(random);
  return volume;
}

TEST(RandomPhases, KeepEveryAmplitudeOfARealMap) {
  for (const int box : {12, 15}) {
    const Volume map = noise(box, 1);
    Transform transform(box, 2);
    Spectrum before(box);
    Spectrum after(box);
    transform.forward(map, before);
    transform.forward(transform.inverse({&before, box / 2, random_phases(box, 3, 0)}, after, 1.0), after);

    for (int row = 0; row < box * box; ++row) {
      for (int x = 0; x <= box / 2; ++x) {
        ASSERT_NEAR(std::abs(after.row(row % box, row / box)[x]), std::abs(before.row(row % box, row / box)[x]), 1e-3);
      }
    }
    const std::vector<double> fsc = correlations(shell_cross_power(before, after, 1));
    EXPECT_NEAR(fsc[2], 1, 1e-6);
    EXPECT_NEAR(fsc[5], 0, 0.2);
  }
}

TEST(BoundedMask, GivesTheShellsOfTheWholeProduct) {
  for (const int box : {48, 45}) {
    const Volume map = noise(box, 1);
    Volume mask(box, 2);
    Volume product(box, 2);
    // Planes without any, with one row, with more than a strip, and with the last row.
    for (int z = 3; z < box - 1; ++z) {
      for (int y = z; y <= std::min(4 * z - 9, box - 1); y += 1 + z % 2) {
        for (int x = 5; x < box; ++x) product.at(x, y, z) = map.at(x, y, z) * (mask.at(x, y, z) = 0.5F);
      }
      for (int x = 0; z == 20 && x < box; ++x) product.at(x, 1, z) = map.at(x, 1, z) * (mask.at(x, 1, z) = 1);
    }
    Transform transform(box, 2);
    Spectrum expected(box);
    transform.forward(product, expected);
    const auto check = [&](const Spectrum& found) {
      for (const CrossPower& shell : shell_cross_power(found, expected, 1)) {
        EXPECT_NEAR(shell.power_a + shell.power_b - 2 * shell.cross, 0, 1e-9 * shell.power_b);
      }
    };

    const BoundedMask bounded(mask, 2);
    Spectrum spectrum(box);
    transform.forward(map, spectrum);
    transform.multiply(spectrum, {}, bounded, Faces::kept);
    check(spectrum);
    transform.forward(map, spectrum);  // What is skipped must not be taken for zeros.
    transform.forward(map, bounded, spectrum, Faces::kept);
    check(spectrum);
  }
}

TEST(Regions, AreJoinedByFacesAndNotByEdges) {
  // A marked bar, a leg that hangs on it, one that hangs on that in the next plane, and three that only meet edges.
  Runs planes{{{0, 0, 6, true}, {1, 5, 8, false}, {2, 0, 5, false}, {2, 8, 9, false}},
              {{1, 7, 9, false}, {3, 0, 5, false}}};
  ASSERT_TRUE(spread_marks(planes));
  std::vector<bool> marks;
  for (const auto& plane : planes) std::ranges::transform(plane, std::back_inserter(marks), &analysis::Run::is_marked);
  EXPECT_EQ(marks, (std::vector{true, true, false, false, true, false}));
}

TEST(Signal, IsNeverFoundInNoise) {
  int crossings = 0;
  for (unsigned seed = 0; seed < 200; ++seed) {
    const FscCurve curve = fourier_shell_correlation(noise(12, 2 * seed), noise(12, 2 * seed + 1));
    crossings += std::isfinite(resolution_at(curve).angstrom) ? 1 : 0;
    EXPECT_FALSE(shares_signal(curve)) << seed;
  }
  EXPECT_GT(crossings, 20);
}

TEST(Signal, IsFoundInShellsThatAreEachTooWeak) {
  FscCurve curve{32, 12, std::vector<double>(17)};
  std::ranges::copy(std::array{1.0, 0.8, 0.6, 0.45, 0.26, 0.24, 0.1}, curve.correlation.begin());
  EXPECT_NEAR(half_map_resolution(curve).angstrom, 384 / (5 + 0.097 / 0.14), 1e-9);
  curve.correlation[1] = -0.2;  // So few voxels can give anything.
  EXPECT_EQ(first_shell_of_signal(curve), 2);
}

TEST(Signal, IsFoundInACurveThatIsAllBends) {
  EXPECT_EQ(first_shell_of_signal({16, 4, {1, 1, 0.97, 0.63, 0.15, 0.12, 0.08, -0.02, 0.16}}), 1);
}

TEST(Signal, DoesNotBeginAtALateExcursion) {
  const FscCurve curve{24, 3, {1, 1, 1, 0.99, 0.91, 0.4, 0.05, -0.04, -0.12, -0.09, 0.21, -0.03, -0.02}};
  EXPECT_GT(half_map_resolution(curve).angstrom, 12);
}

TEST(Signal, IsNeverFoundInNoiseWithASymmetry) {
  // Of 60 copies only one is free, so a shell's FSC scatters √60 times as far.
  const std::vector<double> sizes = shell_sizes(64);
  std::mt19937 random(1);
  std::normal_distribution<double> normal;
  for (int draw = 0; draw < 200; ++draw) {
    FscCurve curve{64, 2, {}};
    for (const double size : sizes) curve.correlation.push_back(std::tanh(normal(random) * std::sqrt(30 / size)));
    EXPECT_FALSE(shares_signal(curve)) << draw;
  }
}

TEST(Scf, IsEightOverPiSquaredForSideViews) {
  Views views;
  for (int i = 0; i < 25'000; ++i) views.directions.push_back({std::cos(i), std::sin(i), 0});
  const Findings findings = validate_halves(noise(8, 1), noise(8, 2), {}, views).findings;
  EXPECT_NEAR(findings.scf.value(), 8 / (std::numbers::pi * std::numbers::pi), 0.02);
}

TEST(Validation, CopesWithTheSmallestBoxes) {
  for (int box = 1; box <= 9; ++box) {
    const Volume map = noise(box, 1);
    const Validation result = validate_halves(map, map, {.local_spacing_angstrom = 25, .threads = 2});
    EXPECT_EQ(result.findings.resolution.has_value(), box >= 4) << box;
    EXPECT_TRUE(std::isfinite(statistics(result.sharpened).mean)) << box;
    const Validation close = validate_halves(map, map, {.local_spacing_angstrom = 2, .threads = 2});
    EXPECT_EQ(close.locally_filtered.box, close.local_resolution.box) << box;
    EXPECT_TRUE(std::isfinite(statistics(close.locally_filtered).mean)) << box;
  }
}

TEST(Validation, PassesOnWhatItsPollThrows) {
  const Volume map = noise(16, 1);
  EXPECT_THROW(validate_halves(map, map, {.poll = [] { throw UsageError("stop"); }}), UsageError);
}

TEST(ResLog, FitsRosenthalAndHendersonsLine) {
  Findings findings{.box = 100, .voxel_angstrom = 1};
  const auto angstrom = [](double particles) { return 1 / std::sqrt(2 * std::log(particles / 10) / 150); };
  add_reslog(findings, {{10, {}}, {100, angstrom(100)}, {200, angstrom(200)}, {400, angstrom(400)}, {800, 2.0}});
  EXPECT_NEAR(findings.reslog.value().b_factor_angstrom_sq.value(), 150, 1e-9);
}

}  // namespace
}  // namespace recfourier::analysis
