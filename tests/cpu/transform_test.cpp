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
  std::vector<std::pair<int, int>> shapes{{70, 256}, {64, 128}, {33, 692}, {20, 800}, {9, 1001}, {8, 1021}, {8, 2048}};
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

/// A volume's way through its Layers. All memory starts as NaN, so that whatever is read before it is written shows.
class LayerTrip {
 public:
  static constexpr int kMove[3] = {1, -1, 1};

  LayerTrip(const cpu::Kernels& kernels, int box, int size)
      : kernels_(kernels),
        grid_{size},
        plan_(size),
        data_(2 * cpu::layer_part_floats(box) * grid_.row_length()),
        scratch_(cpu::layer_scratch_floats(size, box)),
        layers_{plan_.tables(), box, cpu::layer_part_floats(box), data_.data()} {
    std::ranges::fill(data_, NAN);
    std::ranges::fill(scratch_, NAN);
    for (std::size_t i = 0; i < grid_.voxels(); ++i) {
      const int row = static_cast<int>(i / grid_.row_length());
      const int phase = kMove[0] * static_cast<int>(i % grid_.row_length()) + kMove[1] * (row % size - size / 2) +
                        kMove[2] * (row / size - size / 2);
      ramp_.emplace_back(std::polar(1.0, -2 * std::numbers::pi * phase / size));
      cosine_.push_back(ramp_.back().real());
    }
  }

  /// The inverse transform of a phase ramp, which is a point at kMove.
  std::vector<float> point() {
    for (int kz = 0; kz < grid_.row_length(); ++kz)
      kernels_.synthesize_layer(layers_, kz, reinterpret_cast<const float*>(ramp_.data()), {}, scratch_.data());
    return joined();
  }

  /// Filtered by the ramp's real part, which gives the mean of two copies moved by ±kMove.
  std::vector<float> doubled(const std::vector<float>& volume) {
    for (int chunk = 0; chunk < chunks(); ++chunk) kernels_.split_lines(layers_, chunk, volume.data(), scratch_.data());
    for (int kz = 0; kz < grid_.row_length(); ++kz)
      kernels_.filter_layer(layers_, kz, {.values = cosine_.data()}, scratch_.data());
    return joined();
  }

 private:
  int chunks() const { return (layers_.box * layers_.box - 1) / cpu::kLayerChunk + 1; }
  std::vector<float> joined() {
    std::vector<float> volume(std::size_t{1} * layers_.box * layers_.box * layers_.box, NAN);
    for (int chunk = 0; chunk < chunks(); ++chunk) kernels_.join_lines(layers_, chunk, volume.data(), scratch_.data());
    return volume;
  }

  const cpu::Kernels& kernels_;
  Grid grid_;
  cpu::FftPlan plan_;
  HostArray<float> data_;
  HostArray<float> scratch_;
  cpu::Layers layers_;
  std::vector<std::complex<float>> ramp_;
  std::vector<float> cosine_;
};

TEST_P(Transforms, LayersMoveAVolumeAsAPhaseRampSays) {
  std::vector<std::pair<int, int>> shapes{{64, 128}, {72, 144}, {17, 136}, {50, 75}};
  for (int size = 4; size <= 50; ++size) {
    shapes.emplace_back(size, size);
    shapes.emplace_back(std::max(size / 2, 4), size);
  }
  for (const auto& shape : shapes) {
    const int box = shape.first;
    const int size = shape.second;
    std::mt19937 random(size);
    std::vector<float> volume(std::size_t{1} * box * box * box);
    for (float& voxel : volume) voxel = std::uniform_real_distribution<float>(-1, 1)(random);
    // The index of the voxel that lies `steps` moves from another in the padded box, or -1 if that is outside the box.
    const auto moved = [&](int from, int steps) {
      int to = 0;
      for (int axis = 0, stride = 1; axis < 3; ++axis, stride *= box) {
        const int at = (from / stride % box + steps * LayerTrip::kMove[axis] + size) % size;
        if (at >= box) return -1;
        to += at * stride;
      }
      return to;
    };
    LayerTrip trip(cpu::kernels_for(GetParam()), box, size);
    const std::vector<float> doubled = trip.doubled(volume);
    const std::vector<float> point = trip.point();
    const int peak = moved(box / 2 * (box * box + box + 1), 1);
    int wrong = 0;
    for (int i = 0; i < box * box * box; ++i) {
      float mean = 0;
      for (const int other : {moved(i, 1), moved(i, -1)}) mean += other < 0 ? 0 : volume[other] / 2;
      const bool is_right = std::abs(doubled[i] - mean) < 5e-6 && std::abs(point[i] - (i == peak ? 1.0F : 0.0F)) < 5e-6;
      wrong += is_right ? 0 : 1;
    }
    EXPECT_EQ(wrong, 0) << box << " in " << size;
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
