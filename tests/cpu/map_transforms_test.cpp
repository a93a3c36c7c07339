#include "recfourier/cpu/map_transforms.hpp"

#include <gtest/gtest.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <random>
#include <vector>

#include "cpu/instruction_set.hpp"

namespace recfourier::cpu {
namespace {

using Wide = std::complex<double>;

class MapTransforms : public testing::TestWithParam<InstructionSet> {
  void SetUp() override {
    if (std::ranges::count(usable_instruction_sets(), GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
  }
};

Volume noise(int box, unsigned seed) {
  Volume volume(box, 1);
  std::mt19937 random(seed);
  for (float& voxel : volume.voxels) voxel = std::uniform_real_distribution<float>(-1, 1)(random);
  return volume;
}

/// The direct sum along the axis that has this stride.
void transform_axis(std::vector<Wide>& values, int size, int stride) {
  std::vector<Wide> roots(size);
  for (int i = 0; i < size; ++i) roots[i] = std::polar(1.0, -2 * std::numbers::pi * i / size);
  const std::vector<Wide> before = values;
  for (int at = 0; at < std::ssize(values); ++at) {
    const int k = at / stride % size;
    values[at] = 0;
    for (int i = 0; i < size; ++i) values[at] += before[at + (i - k) * stride] * roots[i * k % size];
  }
}

TEST_P(MapTransforms, ASheetMatchesTheDirectSumAndComesBack) {
  for (const int box : {1, 2, 3, 7, 16, 17, 30, 33, 34, 50, 65}) {
    const Volume map = noise(box, box);
    std::vector<Wide> expected(map.voxels.begin(), map.voxels.begin() + box * box);
    for (const int stride : {1, box}) transform_axis(expected, box, stride);

    const int columns = box / 2 + 1;
    Sheet sheet(box, GetParam());
    Sheet back(box, GetParam());
    for (int y = 0; y < box; ++y) {
      std::copy_n(&map.voxels[y * box], box, sheet.strip_row(y % Sheet::kStripRows));
      if (y + 1 == box || (y + 1) % Sheet::kStripRows == 0) sheet.set_from_strip(y - y % Sheet::kStripRows);
    }
    sheet.transform(columns);
    std::vector<std::complex<float>> row(columns);
    for (int y = 0; y < box; ++y) {
      sheet.get_row(y, Sheet::Direction::forward, row.data(), columns);
      for (int x = 0; x < columns; ++x) ASSERT_LT(std::abs(Wide(row[x]) - expected[y * box + x]), 5e-6 * box) << box;
      back.set_row(y, row.data(), columns);
    }
    back.transform(columns);
    for (int y = 0; y < box; ++y) {
      if (y % Sheet::kStripRows == 0) back.get_into_strip(y, columns);
      const float* values = back.strip_row(y % Sheet::kStripRows);
      for (int x = 0; x < box; ++x) ASSERT_NEAR(values[x] / (1.0 * box * box), map.at(x, y, 0), 5e-6) << box;
    }
  }
}

struct WindowCase {
  int box;
  int small_box;
  int radius;
  std::array<int, 3> centre;
};

std::vector<Wide> windowed_spectrum(const Volume& map, const WindowCase& window, std::span<const float> profile) {
  const int size = window.small_box;
  std::vector<Wide> values(std::size_t{1} * size * size * size);
  for (int i = 0; i < std::ssize(map.voxels); ++i) {
    const std::array at{i % map.box, i / map.box % map.box, i / map.box / map.box};
    int r_sq = 0;
    for (int axis = 0; axis < 3; ++axis) r_sq += (at[axis] - window.centre[axis]) * (at[axis] - window.centre[axis]);
    if (r_sq >= std::ssize(profile)) continue;
    values[(at[2] % size * size + at[1] % size) * size + at[0] % size] = map.voxels[i] * profile[r_sq];
  }
  for (const int stride : {1, size, size * size}) transform_axis(values, size, stride);
  return values;
}

TEST_P(MapTransforms, WindowedPowerMatchesTheDirectSum) {
  // Inside the map, cut by its faces, and wider than an odd and an even map.
  for (const WindowCase& window : {WindowCase{30, 20, 10, {14, 15, 16}}, WindowCase{26, 18, 9, {23, 2, 25}},
                                   WindowCase{17, 17, 12, {4, 8, 12}}, WindowCase{6, 6, 9, {3, 3, 0}}}) {
    const Volume a = noise(window.box, 1);
    const Volume b = noise(window.box, 2);
    std::vector<float> profile(std::size_t{1} * window.radius * window.radius);
    for (int r_sq = 0; r_sq < std::ssize(profile); ++r_sq) profile[r_sq] = 9 / static_cast<float>(9 + r_sq);
    const std::vector<Wide> of_a = windowed_spectrum(a, window, profile);
    const std::vector<Wide> of_b = windowed_spectrum(b, window, profile);

    const int size = window.small_box;
    const auto squared = [&](int i) { return std::min(i, size - i) * std::min(i, size - i); };
    std::vector<std::array<double, 3>> expected(size / 2 * (size / 2 + 1) + 1);
    for (int i = 0; i < std::ssize(of_a); ++i) {
      const int k_sq = squared(i % size) + squared(i / size % size) + squared(i / size / size);
      if (i % size > size / 2 || k_sq >= std::ssize(expected)) continue;
      expected[k_sq][0] += 2 * (of_a[i] * std::conj(of_b[i])).real();
      expected[k_sq][1] += std::norm(of_a[i]);
      expected[k_sq][2] += 4 * std::norm(of_b[i]);
    }

    WindowedSpectra spectra(size, profile, GetParam());
    std::vector<std::array<double, 3>> sums(expected.size());
    std::vector<std::array<double, 3>> fewer(expected.size() / 3);
    spectra.cross_power({&a, 1}, {&b, 2}, window.centre, sums);
    spectra.cross_power({&a, 1}, {&b, 2}, window.centre, fewer);
    EXPECT_TRUE(std::equal(fewer.begin(), fewer.end(), sums.begin())) << size;
    for (std::size_t k_sq = 0; k_sq < sums.size(); ++k_sq) {
      // Roundings in float32.
      const double tolerance = 1e-5 * (expected[k_sq][1] + expected[k_sq][2]);
      for (int term = 0; term < 3; ++term) ASSERT_NEAR(sums[k_sq][term], expected[k_sq][term], tolerance) << size;
    }
  }
}

INSTANTIATE_TEST_SUITE_P(, MapTransforms,
                         testing::Values(InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512),
                         [](const auto& set) { return std::string(name(set.param)); });

}  // namespace
}  // namespace recfourier::cpu
