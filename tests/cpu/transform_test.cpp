#include <cmath>
#include <complex>
#include <numbers>
#include <random>

#include "cpu/candidates.hpp"
#include "cpu/fft_plan.hpp"
#include "cpu/parallel.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"

namespace recfourier::test {
namespace {

using cpu::InstructionSet;

class Transforms : public testing::TestWithParam<InstructionSet> {
  void SetUp() override {
    if (std::ranges::count(cpu::usable_instruction_sets(), GetParam()) == 0) GTEST_SKIP() << "this processor lacks it";
  }
};

/// The largest errors of a transform against the direct sum, and of its inverse, for pixels of magnitude up to 1.
std::pair<double, double> transform_errors(const cpu::Kernels& kernels, int box, int size) {
  const cpu::FftPlan plan(size);
  const cpu::PlaneShape shape{plan.tables(), box, size, size / 2 / kernels.lanes + 1};
  std::mt19937 random(size);
  std::vector<float> real(std::size_t{1} * box * box);
  for (float& pixel : real) pixel = std::uniform_real_distribution<float>(-1, 1)(random);
  HostArray<float> spectrum(cpu::plane_floats(size, size / 2 + 1));
  cpu::Scratch scratch(1, cpu::transform_scratch_floats(size));
  kernels.forward_plane(shape, real.data(), 0.25F, spectrum.data(), scratch.of(0));

  double forward_error = 0;
  for (int trial = 0; trial < 12; ++trial) {
    const int kx = trial < 2 ? trial * (size / 2) : static_cast<int>(random() % (size / 2 + 1));
    const int row = trial == 2 ? 0 : static_cast<int>(random() % size);
    std::complex<double> expected;
    for (int i = 0; i < box * box; ++i) {
      const int phase = kx * (i % box - box / 2) + (row - size / 2) * (i / box - box / 2);
      expected += (real[i] - 0.25) * std::polar(1.0, -2 * std::numbers::pi * phase / size);
    }
    const float* at = &spectrum[(row * shape.blocks + kx / kernels.lanes) * 2 * kernels.lanes + kx % kernels.lanes];
    forward_error = std::max(forward_error, std::abs(std::complex<double>(at[0], at[kernels.lanes]) - expected));
  }

  std::vector<float> back(real.size());
  kernels.inverse_plane(shape, spectrum.data(), back.data(), scratch.of(0));
  double inverse_error = 0;
  for (std::size_t i = 0; i < real.size(); ++i) {
    inverse_error = std::max(inverse_error, std::abs(back[i] / (1.0 * size * size) + 0.25 - real[i]));
  }
  return {forward_error / box, inverse_error};
}

TEST_P(Transforms, MatchTheDirectSumAtEverySize) {
  std::vector<std::pair<int, int>> shapes{{70, 256}, {33, 692}, {20, 800}, {9, 1001}, {8, 1021}, {8, 2048}};
  for (int size = 4; size <= 70; ++size) {
    shapes.emplace_back(size, size);
    shapes.emplace_back(std::max(size / 2, 4), size);
  }
  for (const auto& [box, size] : shapes) {
    const auto [forward_error, inverse_error] = transform_errors(cpu::kernels_for(GetParam()), box, size);
    // A few dozen roundings in float32.
    EXPECT_LT(forward_error, 5e-6) << box << " in " << size;
    EXPECT_LT(inverse_error, 5e-6) << box << " in " << size;
  }
}

// The shared suite's grids fit in one chunk of columns. Sums need no images, so a wider grid can be cheap.
TEST_P(Transforms, FinishAGridOfSeveralChunks) {
  const Plan plan({.grid_padding = 2.5, .refine_steps = 1}, {{.box_px = 52}});
  const Grid grid = plan.grid();
  ASSERT_GT(grid.row_length(), cpu::kChunkColumns + 1);
  Sums sums(grid);
  for (int kz = -grid.reach(); kz <= grid.reach(); ++kz) {
    for (int ky = -grid.reach(); ky <= grid.reach(); ++ky) {
      for (int kx = 0; kx <= grid.reach(); ++kx) {
        // An odd phase and an even weight make the sums Hermitian.
        const auto phase = static_cast<float>(0.31 * kx - 0.17 * ky + 0.002 * kz * kx * ky + 0.23 * kz);
        sums.den[grid.index(kx, ky, kz)] = 2 + std::cos(phase);
        sums.num[grid.index(kx, ky, kz)] = std::polar(1.0F, 2 * phase);
      }
    }
  }
  const auto map_of = [&](const std::unique_ptr<Backend>& backend) {
    backend->add_planes(0, {0, grid.size}, sums.num, sums.den);
    return backend->finish({.keep_sums = false});
  };
  const FinishedMap map = map_of(cpu::make_backend(plan, {.threads = 2}, GetParam()));
  const FinishedMap expected = map_of(reference::make_backend(plan));
  EXPECT_EQ(map.convergence.steps, 1);
  EXPECT_LE(map_difference(map.volume, expected.volume), 2e-5);  // float32 against float64.
}

INSTANTIATE_TEST_SUITE_P(Cpu, Transforms,
                         testing::Values(InstructionSet::portable, InstructionSet::avx2, InstructionSet::avx512),
                         [](const auto& test) { return std::string(cpu::name(test.param)); });

}  // namespace
}  // namespace recfourier::test
