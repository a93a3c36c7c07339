#include "support/backend_suite.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstring>

#include "recfourier/core/error.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"

namespace recfourier::test {
namespace {

constexpr double kTolerance = 2e-4;      // float32, and a blob that is a fitted polynomial.
constexpr double kFastTolerance = 5e-3;  // --fast rounds to the nearest voxel, and rounding can tie.
constexpr double kReordered = 1e-5;      // The same float32 terms, added in another order.

void expect_close(const Sums& sums, const Sums& expected, double tolerance) {
  const SumsDifference gap = difference(sums, expected);
  EXPECT_LE(gap.num, tolerance);
  EXPECT_LE(gap.den, tolerance);
}

/// A noisy set, so that every frequency counts, and its plan.
struct Job {
  explicit Job(int count = 100, const Settings& settings = {}, int box = 16)
      : set(gaussian_set(box, count, 1)), plan(settings, set.optics) {}

  std::unique_ptr<Backend> run(const Candidate& candidate, const BackendOptions& options = {},
                               std::size_t batch_size = 1000) const {
    auto backend = candidate.make(plan, options);
    insert_all(*backend, plan, set, batch_size);
    return backend;
  }
  Sums sums(Backend& backend, int sum = 0) const { return read_sums(backend, plan, sum, 1); }

  ImageSet set;
  Plan plan;
};

Settings with_d3() { return {.operators = point_group("d3").value_or(std::vector<Matrix3>{})}; }
Candidate reference_candidate() { return {"reference", reference::make_backend}; }

/// A small whole number as a pixel of the given format.
void append_pixel(int value, PixelFormat format, std::vector<std::byte>& bytes) {
  const auto single = std::bit_cast<std::uint32_t>(static_cast<float>(value));
  auto bits = static_cast<std::uint32_t>(value);
  if (format.type == PixelType::float32) bits = single;
  if (format.type == PixelType::float16 && value != 0) {
    bits = (single >> 16 & 0x8000U) | (((single & 0x7FFFFFFFU) >> 13) - (112U << 10));
  }
  const std::size_t size = bytes_per_pixel(format.type);
  for (std::size_t i = 0; i < size; ++i) {
    bytes.push_back(static_cast<std::byte>(bits >> 8 * (format.swapped ? size - 1 - i : i)));
  }
}

}  // namespace

void AgainstReference::SetUp() {
  if (const std::string reason = std::get<0>(GetParam()).unavailable(); !reason.empty()) GTEST_SKIP() << reason;
}

void BackendContract::SetUp() {
  if (const std::string reason = GetParam().unavailable(); !reason.empty()) GTEST_SKIP() << reason;
}

TEST_P(AgainstReference, Matches) {
  const auto& [candidate, scenario] = GetParam();
  Settings settings;
  ImageSet set = gaussian_set(scenario.box, scenario.count, 1);
  scenario.prepare(settings, set);
  const Plan plan(settings, set.optics);
  const double tolerance = settings.fast ? kFastTolerance : kTolerance;

  const auto backend = candidate.make(plan, {.threads = 2});
  const auto exact = reference::make_backend(plan);
  insert_all(*backend, plan, set, 53);  // The last batch is a short one.
  insert_all(*exact, plan, set);
  expect_close(read_sums(*backend, plan, 0, 1), read_sums(*exact, plan, 0, 1), tolerance);
  if (!scenario.covers_grid) return;

  const FinishedMap map = backend->finish({});
  const FinishedMap expected = exact->finish({});
  EXPECT_LE(map_difference(map.volume, expected.volume), tolerance);
  EXPECT_EQ(map.convergence.steps, expected.convergence.steps);
  EXPECT_EQ(map.volume.voxel_angstrom, plan.voxel_angstrom());
}

// Plain float32 positions would pick another sample for a few voxels in 10⁵, and differ by 2e-3.
TEST_P(BackendContract, FastRoundsAsTheReferenceDoesOnALargeGrid) {
  const Job job(30, {.fast = true}, 80);
  expect_close(job.sums(*job.run(GetParam(), {.will_finish = false})), job.sums(*job.run(reference_candidate())),
               kTolerance);
}

TEST_P(BackendContract, GivesTheSameBitsForAnyThreadCount) {
  const Job job(70, with_d3(), 24);
  const Volume expected = job.run(GetParam(), {.threads = 1})->finish({}).volume;
  for (const int threads : {1, 5}) {
    const Volume map = job.run(GetParam(), {.threads = threads})->finish({}).volume;
    EXPECT_TRUE(std::ranges::equal(map.voxels, expected.voxels)) << threads << " threads";
  }
}

TEST_P(BackendContract, WorksWithinSmallBuffers) {
  const Job job(30);
  const Sums expected = job.sums(*job.run(GetParam()));
  expect_close(job.sums(*job.run(GetParam(), {.threads = 3, .host_images = 1})), expected, kReordered);
  expect_close(job.sums(*job.run(GetParam(), {.expected_images = 4})), expected, kReordered);
}

TEST_P(BackendContract, KeepsPairsOfSumsApartAndFinishesTheirTotal) {
  Job job(90, with_d3());
  for (Particle& particle : job.set.particles) particle.sum = particle.id % 3;
  const auto backend = job.run(GetParam(), {.sum_count = 3});
  const auto exact = job.run(reference_candidate(), {.sum_count = 3});
  for (const std::vector<int>& sums : {std::vector{1}, std::vector{0, 2}}) {
    EXPECT_LE(map_difference(backend->finish({.sums = sums}).volume, exact->finish({.sums = sums}).volume), kTolerance);
  }
  for (int sum = 0; sum < 3; ++sum) expect_close(job.sums(*backend, sum), job.sums(*exact, sum), kTolerance);
  const FinishRequest last{.sums = {2, 1}, .keep_sums = false};
  EXPECT_LE(map_difference(backend->finish(last).volume, exact->finish(last).volume), kTolerance);
  expect_close(job.sums(*backend, 0), job.sums(*exact, 0), kTolerance);
}

TEST_P(BackendContract, Regularizes) {
  for (const Method method : {Method::least_squares, Method::xmipp}) {
    const Job job(100, {.method = method});
    const FinishRequest request{.regularizing_fsc = {1, 0.99, 0.9, 0.8, 0.5, 0.3, 0.1, -0.1, 0}};
    EXPECT_LE(map_difference(job.run(GetParam())->finish(request).volume,
                             job.run(reference_candidate())->finish(request).volume),
              kTolerance);
  }
}

TEST_P(BackendContract, SlabsAddUpToTheWhole) {
  const Job job(30, with_d3(), 20);
  const auto joined = GetParam().make(job.plan, {});
  for (const PlaneRange slab : {PlaneRange{0, 1}, PlaneRange{1, 18}, PlaneRange{19, 2}, PlaneRange{21, 19}}) {
    const auto part = job.run(GetParam(), {.slab = slab, .will_finish = false});
    std::vector<std::complex<float>> num(slab.count * job.plan.grid().plane_voxels());
    std::vector<float> den(num.size());
    part->read_planes(0, slab, num, den);
    joined->add_planes(0, slab, num, den);
    EXPECT_THROW(part->finish({}), Error);
  }
  const auto whole = job.run(GetParam());
  expect_close(job.sums(*joined), job.sums(*whole), kReordered);
  EXPECT_LE(map_difference(joined->finish({}).volume, whole->finish({}).volume), kReordered);
}

TEST_P(BackendContract, GoesOnAfterFinishAndAfterClear) {
  const Job job(60);
  const auto backend = job.run(GetParam());
  Sums once = job.sums(*backend);
  backend->finish({});
  insert_all(*backend, job.plan, job.set);
  const Sums twice = job.sums(*backend);
  backend->clear();
  insert_all(*backend, job.plan, job.set);
  expect_close(job.sums(*backend), once, 0);
  for (auto& value : once.num) value *= 2;
  for (float& value : once.den) value *= 2;
  expect_close(twice, once, kReordered);
}

TEST_P(BackendContract, ReadsEveryPixelFormat) {
  Job job(3, {}, 15);
  for (const PixelType type : {PixelType::int8, PixelType::uint8, PixelType::int16, PixelType::uint16,
                               PixelType::float16, PixelType::float32}) {
    for (const bool swapped : {false, true}) {
      // Values on both sides of the sign bit.
      const int middle = type == PixelType::uint8 ? 128 : type == PixelType::uint16 ? 32768 : 0;
      std::vector<std::byte> stored;
      int serial = 0;
      for (auto& image : job.set.images) {
        for (float& pixel : image) {
          const int value = middle + ++serial * 37 % 201 - 100;
          pixel = static_cast<float>(value);
          append_pixel(value, {type, swapped}, stored);
        }
      }
      const std::size_t image_bytes = stored.size() / job.set.images.size();
      const auto backend = GetParam().make(job.plan, {});
      backend->insert({job.set.particles, {type, swapped}, [&](std::size_t first, std::size_t count, std::byte* out) {
                         std::memcpy(out, &stored[first * image_bytes], count * image_bytes);
                       }});
      expect_close(job.sums(*backend), job.sums(*job.run(GetParam())), 0);
    }
  }
}

TEST_P(BackendContract, IgnoresAConstantAddedToEachImage) {
  Job job;
  const Volume expected = job.run(GetParam())->finish({}).volume;
  for (std::size_t i = 0; i < job.set.images.size(); ++i) {
    for (float& pixel : job.set.images[i]) pixel += static_cast<float>(i % 7) * 10;
  }
  EXPECT_LE(map_difference(job.run(GetParam())->finish({}).volume, expected), kReordered);
}

TEST_P(BackendContract, GivesZerosForBlankImages) {
  Job job(5);
  for (auto& image : job.set.images) std::ranges::fill(image, 3.3F);
  const Statistics map = statistics(job.run(GetParam())->finish({}).volume);
  EXPECT_EQ(map.minimum, 0);
  EXPECT_EQ(map.maximum, 0);
}

TEST_P(BackendContract, MeasuresImagesAndLeavesOutConstantOnes) {
  for (const Settings& settings : {Settings{}, Settings{.method = Method::xmipp, .ctf = CtfMode::weighted}}) {
    Job job(12, settings, 15);
    job.set.particles[2].weight = 0;
    for (float& pixel : job.set.images[4]) pixel += 1000;
    std::ranges::fill(job.set.images[7], 3.3F);
    const auto backend = job.run(GetParam(), {}, 5);
    const std::vector<ImageLevels> levels = backend->take_image_levels();
    const std::vector<ImageLevels> expected = job.run(reference_candidate())->take_image_levels();
    ASSERT_EQ(levels.size(), 11U);
    for (std::size_t i = 0; i < levels.size(); ++i) {
      EXPECT_EQ(levels[i].id, i < 2 ? i : i + 1);
      EXPECT_EQ(levels[i].is_constant(), levels[i].id == 7);
      EXPECT_EQ(levels[i].minimum, expected[i].minimum);
      EXPECT_EQ(levels[i].maximum, expected[i].maximum);
      EXPECT_NEAR(levels[i].mean, expected[i].mean, 1e-4);
      EXPECT_NEAR(levels[i].standard_deviation, expected[i].standard_deviation, 1e-4);
    }
    EXPECT_TRUE(backend->take_image_levels().empty());
    job.set.particles[7].weight = 0;
    expect_close(job.sums(*backend), job.sums(*job.run(GetParam())), kReordered);
  }
}

TEST_P(BackendContract, DoesNotDivergeOnFiveImages) {
  const Job unrefined(5, {.refine_steps = 0});
  const Job refined(5, {.refine_steps = 20});
  EXPECT_LT(statistics(refined.run(GetParam())->finish({}).volume).standard_deviation,
            3 * statistics(unrefined.run(GetParam())->finish({}).volume).standard_deviation);
}

TEST_P(BackendContract, NamesTheFirstImageThatIsNotFinite) {
  for (const Method method : {Method::least_squares, Method::xmipp}) {
    Job job(20, {.method = method});
    job.set.images[11][8 * 16 + 8] = INFINITY;
    job.set.images[13][0] = NAN;
    try {
      job.run(GetParam(), {.threads = 2}, 7)->finish({});
      ADD_FAILURE() << "no error";
    } catch (const BadImage& error) {
      EXPECT_EQ(error.particle_id(), 11U);
    }
  }
}

TEST_P(BackendContract, RefusesAMapThatOverflows) {
  Job job(5);
  for (auto& image : job.set.images) image[8 * 16 + 8] = image[8 * 16 + 9] = 3e38F;
  EXPECT_THROW(job.run(GetParam())->finish({}), Error);
}

TEST_P(BackendContract, PassesOnWhatTheReaderAndThePollThrow) {
  struct Stop {};
  const Job job(40);
  const auto failing = [](std::size_t, std::size_t, std::byte*) { throw Stop{}; };
  EXPECT_THROW(GetParam().make(job.plan, {.threads = 3})->insert({job.set.particles, {}, failing}), Stop);
  EXPECT_THROW(job.run(GetParam())->finish({.poll = [] { throw Stop{}; }}), Stop);
}

TEST_P(BackendContract, RefusesIndicesOutOfRange) {
  Job job(2);
  job.set.particles[1].sum = 1;
  EXPECT_THROW(job.run(GetParam()), Error);
  const auto backend = GetParam().make(job.plan, {});
  EXPECT_THROW(backend->finish({.sums = {1}}), Error);
  EXPECT_THROW(backend->read_planes(0, {0, 1}, {}, {}), Error);
}

}  // namespace recfourier::test
