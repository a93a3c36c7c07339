// The GPU backend's own code, run on the CPU through emulator/. These are not runs on a GPU.

#include <cuda_runtime.h>
#include <gmock/gmock.h>

#include "recfourier/core/error.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/gpu/gpu_projector.hpp"
#include "support/projector_suite.hpp"

namespace recfourier::test {
namespace {

using emulator::machine;
using testing::HasSubstr;
using testing::ThrowsMessage;

std::unique_ptr<Backend> make_emulated(const Plan& plan, BackendOptions options) {
  options.expected_images = std::min<std::size_t>(options.expected_images, 40);
  return gpu::make_backend(plan, options);
}

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options) {
  return gpu::make_projector(plan, options);
}

class EmulatedGpu : public testing::Test {
  void SetUp() override { machine() = {}; }
  void TearDown() override {
    EXPECT_EQ(machine().used_bytes, 0U) << "device memory was not freed";
    machine() = {};
  }
};

TEST_F(EmulatedGpu, AProjectorStaysWithinItsStatedMemory) {
  const ImageSet set = gaussian_set(21, 3);
  const Plan plan({.ctf = CtfMode::weighted}, set.optics);
  const ProjectorOptions options{.map_count = 2};
  machine().total_bytes = gpu::projector_bytes(plan, options);
  const auto projector = gpu::make_projector(plan, options);
  std::vector<float> images(std::size_t{3} * 21 * 21);
  projector->project_on_device(set.particles, images.data());
  projector->set_map_from_device(0, noise_map(21).data());
  projector->project_on_device(set.particles, images.data());
  std::vector<float> through_host(images.size());
  project_into(*projector, set.particles, through_host);
  EXPECT_EQ(images, through_host);
  EXPECT_NE(images.back(), 0);
}

TEST_F(EmulatedGpu, NamesWhyADeviceIsNotUsable) {
  const auto refuses = [](int device, const char* cause) {
    EXPECT_THAT([&] { gpu::open_device(device); }, ThrowsMessage<Error>(HasSubstr(cause)));
  };
  refuses(1, "no such device");
  EXPECT_EQ(gpu::diagnose().cause, gpu::Cause::none);
  machine().has_kernels = false;
  refuses(0, "compute capability 6.1) cannot be used: CUDA failed: no kernel image");
  machine().device_count = 0;
  refuses(0, "sees no GPU");
  EXPECT_EQ(gpu::diagnose().cause, gpu::Cause::no_device);
  machine().driver_version = 11080;
  refuses(0, "supports CUDA 11.8, which is older than");
  EXPECT_THAT(gpu::diagnose().problem, HasSubstr("CUDA 11.8"));
  EXPECT_EQ(gpu::diagnose().cause, gpu::Cause::old_driver);
  machine().driver_version = 0;
  refuses(0, "no NVIDIA driver");
  EXPECT_EQ(gpu::diagnose().cause, gpu::Cause::no_driver);
}

TEST_F(EmulatedGpu, StaysWithinTheMemoryThatItAnnounces) {
  const ImageSet set = gaussian_set(20, 30, 1);
  const Plan plan({.ctf = CtfMode::weighted}, set.optics);
  const MemoryNeed need = gpu::memory_need(plan);
  const std::size_t sums_bytes = need.plane_bytes * plan.grid().size;
  for (const std::size_t batch_bytes : {need.least_batch_bytes, 4 * need.least_batch_bytes}) {
    machine().peak_bytes = 0;
    const auto backend = gpu::make_backend(plan, {.memory_bytes = sums_bytes + batch_bytes});
    insert_all(*backend, plan, set);
    backend->wait();
    EXPECT_LE(machine().peak_bytes, sums_bytes + batch_bytes);
    backend->finish({});
    for (const bool keep_sums : {true, false}) {
      machine().peak_bytes = 0;
      backend->finish({.keep_sums = keep_sums});
      EXPECT_LE(machine().peak_bytes, sums_bytes + (keep_sums ? need.finish_bytes : need.last_finish_bytes));
    }
  }
}

TEST_F(EmulatedGpu, ASpillingFinishStaysWithinItsMemory) {
  const ImageSet set = gaussian_set(16, 8, 1);
  const Plan plan({.refine_steps = 1, .operators = point_group("d3").value_or(std::vector<Matrix3>{})}, set.optics);
  const MemoryNeed need = gpu::memory_need(plan);
  const std::size_t limit_bytes =
      need.plane_bytes * plan.grid().size + std::max(need.spilling_finish_bytes, need.least_batch_bytes);
  const auto backend = gpu::make_backend(plan, {.memory_bytes = limit_bytes});
  insert_all(*backend, plan, set);
  for (const bool keep_sums : {true, false}) backend->finish({.keep_sums = keep_sums});
  EXPECT_LE(machine().peak_bytes, limit_bytes);
}

TEST_F(EmulatedGpu, CardsWithLessSharedMemoryGiveTheSameSums) {
  const ImageSet set = gaussian_set(30, 10, 1);
  const Plan plan({}, set.optics);
  const auto sums_with = [&](int shared_kib) {
    machine().shared_bytes = shared_kib << 10;
    const auto backend = make_emulated(plan, {.will_finish = false});
    insert_all(*backend, plan, set);
    return read_sums(*backend, plan, 0, 1);
  };
  const Sums expected = sums_with(228);
  for (const int shared_kib : {64, 100}) EXPECT_LE(difference(sums_with(shared_kib), expected).num, 1e-5);
}

TEST_F(EmulatedGpu, Box256FitsAnEightGigabyteCardWithHalfMaps) {
  const Plan plan({.ctf = CtfMode::weighted}, {Optics{.box_px = 256, .voltage_kv = 300}});
  const MemoryNeed need = gpu::memory_need(plan);
  EXPECT_LT(2 * need.plane_bytes * 512 + std::max(need.good_batch_bytes, need.finish_bytes) + gpu::kContextBytes, 8e9);
}

TEST_F(EmulatedGpu, AFailureAtAnyLaunchBecomesAnError) {
  const ImageSet set = gaussian_set(8, 10);
  const Plan plan({}, set.optics);
  for (const long launches : {0, 3, 6, 12, 25, 40}) {
    machine().launches_until_failure = launches;
    const auto run = [&] {
      const auto backend = make_emulated(plan, {.expected_images = 4});
      insert_all(*backend, plan, set);
      backend->finish({});
    };
    EXPECT_THAT(run, ThrowsMessage<Error>(HasSubstr("CUDA failed"))) << launches;
  }
}

TEST_F(EmulatedGpu, OutOfMemoryGivesTheBytes) {
  machine().total_bytes = 1000;
  EXPECT_THAT([] { gpu::make_backend(Plan({}, {Optics{.box_px = 16}})); },
              ThrowsMessage<Error>(HasSubstr("139264 more bytes were needed and 1000 are free")));
}

TEST_F(EmulatedGpu, ImagesOnTheDeviceGiveTheSameSums) {
  const ImageSet set = gaussian_set(12, 11, 1);
  const Plan plan({}, set.optics);
  std::vector<float> pixels;
  for (const auto& image : set.images) pixels.insert(pixels.end(), image.begin(), image.end());
  const auto direct = gpu::make_backend(plan, {.expected_images = 4});
  const auto staged = gpu::make_backend(plan, {.expected_images = 4});
  direct->insert_from_device(set.particles, {}, pixels.data());
  insert_all(*staged, plan, set);
  const Sums expected = read_sums(*staged, plan, 0, 1);
  EXPECT_GT(expected.den[plan.grid().index(0, 0, 0)], 0);
  EXPECT_EQ(difference(read_sums(*direct, plan, 0, 1), expected).num, 0);
}

}  // namespace

RECFOURIER_BACKEND_SUITE(Emulated, std::vector<Candidate>{{"emulated", make_emulated}});
RECFOURIER_PROJECTOR_SUITE(Emulated, std::vector<ProjectorCandidate>{{"emulated", make_projector}});

}  // namespace recfourier::test
