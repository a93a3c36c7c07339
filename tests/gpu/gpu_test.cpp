// Tests that need a GPU. They skip without one, unless RECFOURIER_REQUIRE_GPU is 1.

#include <algorithm>
#include <cstdlib>
#include <cstring>
#include <thread>

#include "recfourier/core/error.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/gpu/gpu_projector.hpp"
#include "support/projector_suite.hpp"

namespace recfourier::test {
namespace {

std::string why_no_gpu() {
  const char* required = std::getenv("RECFOURIER_REQUIRE_GPU");
  if (required != nullptr && std::strcmp(required, "1") == 0) return {};
  const std::string problem = gpu::diagnose().problem;
  return problem.empty() ? problem : "no GPU: " + problem;
}

std::unique_ptr<Backend> make_gpu(const Plan& plan, const BackendOptions& options) {
  return gpu::make_backend(plan, options);
}

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options) {
  return gpu::make_projector(plan, options);
}

class Gpu : public testing::Test {
  void SetUp() override {
    if (const std::string reason = why_no_gpu(); !reason.empty()) GTEST_SKIP() << reason;
  }
};

/// The cases that compute-sanitizer runs: few, but through every kernel.
using GpuSanitizer = Gpu;

void expect_reference_sums(Backend& backend, const Plan& plan, const ImageSet& set, double tolerance = 2e-4) {
  const auto exact = reference::make_backend(plan);
  insert_all(*exact, plan, set);
  const SumsDifference gap = difference(read_sums(backend, plan, 0, 4), read_sums(*exact, plan, 0, 4));
  EXPECT_LE(gap.num, tolerance);
  EXPECT_LE(gap.den, tolerance);
}

TEST_F(GpuSanitizer, EveryKernelRuns) {
  for (const Scenario& scenario : scenarios()) {
    const auto chosen = {"OddBox", "XmippOddBox", "FastXmipp",   "D7Ctf", "Aberrations", "UseCtf",
                         "Scales", "Ewald",       "EwaldGentle", "Helix", "I2"};
    if (std::ranges::find(chosen, scenario.name) == chosen.end()) continue;
    SCOPED_TRACE(scenario.name);
    Settings settings{.refine_steps = 1};
    ImageSet set = gaussian_set(scenario.box, 6, 1);
    scenario.prepare(settings, set);
    const Plan plan(settings, set.optics);
    const auto backend = make_gpu(plan, {.threads = 2, .expected_images = 4});
    insert_all(*backend, plan, set);
    expect_reference_sums(*backend, plan, set, settings.fast ? 5e-3 : 2e-4);
    EXPECT_GT(statistics(backend->finish({}).volume).standard_deviation, 0);
  }
}

// cuFFT changes its algorithm with the size, and the padding relies on it leaving its input alone.
TEST_F(Gpu, MatchesTheReferenceForAwkwardSizesOverManyBatches) {
  for (const auto& [box, padding] : {std::pair{64, 2.0}, {50, 2.0}, {67, 2.0}, {131, 1.0}, {63, 1.5}, {173, 1.0}}) {
    SCOPED_TRACE(box);
    const ImageSet set = gaussian_set(box, 9, 1);
    const Plan plan({.image_padding = padding, .grid_padding = padding, .ctf = CtfMode::weighted}, set.optics);
    const auto backend = make_gpu(plan, {.threads = 4, .expected_images = 2});
    insert_all(*backend, plan, set);
    expect_reference_sums(*backend, plan, set);
  }
}

TEST_F(Gpu, TwoReconstructionsShareAProcess) {
  const ImageSet set = gaussian_set(32, 3000);
  const Plan plan({}, set.optics);
  const auto run = [&](Volume& map) {
    const auto backend = make_gpu(plan, {.threads = 4, .expected_images = 100});
    insert_all(*backend, plan, set);
    map = backend->finish({}).volume;
  };
  Volume first;
  Volume second;
  std::thread other(run, std::ref(second));
  run(first);
  other.join();
  EXPECT_TRUE(std::ranges::equal(first.voxels, second.voxels));
  EXPECT_LT(map_difference(first, gaussian_volume(32)), 0.003);
}

TEST_F(Gpu, AMapLeftOnTheDeviceOutlivesItsBackend) {
  const ImageSet set = gaussian_set(16, 100);
  const Plan plan({}, set.optics);
  auto backend = gpu::make_backend(plan);
  insert_all(*backend, plan, set);
  const Volume expected = backend->finish({}).volume;
  const gpu::DeviceMap on_device = backend->finish_on_device({});
  backend.reset();
  Volume map(16, 2);
  gpu::copy_to_host(0, on_device.voxels.get(), std::as_writable_bytes(std::span(map.voxels)));
  EXPECT_TRUE(std::ranges::equal(map.voxels, expected.voxels));
}

TEST(GpuDiagnosis, AgreesWithOpeningADevice) {
  const gpu::Diagnosis diagnosis = gpu::diagnose();
  EXPECT_NE(diagnosis.devices.empty(), diagnosis.problem.empty());
  try {
    gpu::open_device(static_cast<int>(diagnosis.devices.size()));
    ADD_FAILURE() << "a device past the last was opened";
  } catch (const Error& error) {
    const std::string cause = diagnosis.devices.empty() ? diagnosis.problem : "no such device";
    EXPECT_TRUE(std::string(error.what()).starts_with(cause)) << error.what();
  }
}

}  // namespace

RECFOURIER_BACKEND_SUITE(Gpu, std::vector<Candidate>{{"gpu", make_gpu, why_no_gpu}});
RECFOURIER_PROJECTOR_SUITE(Gpu, std::vector<ProjectorCandidate>{{"gpu", make_projector, why_no_gpu}});

}  // namespace recfourier::test
