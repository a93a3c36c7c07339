#include "recfourier/engine/memory_plan.hpp"

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <algorithm>
#include <filesystem>
#include <fstream>
#include <random>

#include "recfourier/core/error.hpp"
#include "recfourier/engine/hardware.hpp"
#include "recfourier/engine/host_memory.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "support/scratch_folder.hpp"

namespace recfourier::engine {
namespace {

using testing::AllOf;
using testing::HasSubstr;
using testing::ThrowsMessage;

constexpr std::size_t kGiB = std::size_t{1} << 30U;

MemoryProblem small_problem(std::size_t backend_bytes) {
  const MemoryNeed need{.plane_bytes = 10,
                        .least_batch_bytes = 20,
                        .good_batch_bytes = 100,
                        .finish_bytes = 900,
                        .last_finish_bytes = 300};
  return {.planes = 100,
          .on_device = true,
          .backend = need,
          .host = need,
          .least_disk_finish_bytes = 80,
          .good_disk_finish_bytes = 250,
          .backend_bytes = backend_bytes,
          .host_bytes = 10'000};
}

TEST(MemoryPlan, TheFinishLeavesTheDeviceBeforeTheGridIsCut) {
  EXPECT_EQ(plan_memory(small_problem(1300)).finish, FinishPlace::backend);
  const MemoryPlan plan = plan_memory(small_problem(1299));
  EXPECT_EQ(plan.finish, FinishPlace::host);
  EXPECT_EQ(plan.slab_planes, 100);
}

TEST(MemoryPlan, ADeviceThatCanSpillFinishesWhileTheHostHasRoom) {
  const auto place = [](std::size_t device_bytes, std::size_t host_bytes) {
    MemoryProblem problem = small_problem(device_bytes);
    problem.backend.spilling_finish_bytes = 50;
    problem.host_bytes = host_bytes;
    return plan_memory(problem).finish;
  };
  EXPECT_EQ(place(1300, 10'000), FinishPlace::backend);
  EXPECT_EQ(place(1050, 10'000), FinishPlace::spilled);
  EXPECT_EQ(place(1049, 10'000), FinishPlace::streamed);
  EXPECT_EQ(place(49, 10'000), FinishPlace::host);
  EXPECT_EQ(place(1049, 999), FinishPlace::disk);
}

TEST(MemoryPlan, SlabsAreOfEvenSize) {
  const MemoryProblem problem = small_problem(1000);  // 90 planes would fit.
  EXPECT_EQ(plan_memory(problem).slab_planes, 50);
  EXPECT_EQ(pass_count(problem, plan_memory(problem)), 2);
}

TEST(MemoryPlan, HalfMapsNeedAFinishThatKeepsTheSums) {
  MemoryProblem problem = small_problem(2899);
  problem.halves = 2;
  EXPECT_EQ(plan_memory(problem).finish, FinishPlace::host);
  problem.backend_bytes = 2900;
  EXPECT_EQ(plan_memory(problem).finish, FinishPlace::backend);
}

TEST(MemoryPlan, ARefusalGivesTheBytesAndTheOptions) {
  EXPECT_THAT([] { plan_memory(small_problem(29)); },
              ThrowsMessage<Error>(AllOf(HasSubstr("device memory"), HasSubstr("at least 30 bytes"),
                                         HasSubstr("29 bytes"), HasSubstr("--box"), HasSubstr("--padding"))));
  MemoryProblem problem = small_problem(500);
  problem.host_bytes = 79;
  EXPECT_THAT([&] { plan_memory(problem); },
              ThrowsMessage<Error>(AllOf(HasSubstr("host memory"), HasSubstr("80 bytes"), HasSubstr("79 bytes"))));
}

TEST(MemoryPlan, TheAnalysisNeedsHostMemoryAlsoWhenTheDeviceHoldsAll) {
  MemoryProblem problem = small_problem(1300);
  problem.extra_host_bytes = 10'001;
  EXPECT_THAT([&] { plan_memory(problem); }, ThrowsMessage<Error>(HasSubstr("not enough host memory")));
}

TEST(MemoryPlan, NoPlanExceedsItsMemoryAndMoreMemoryNeverCostsPasses) {
  std::mt19937 random(1);
  for (int trial = 0; trial < 300; ++trial) {
    MemoryProblem problem = small_problem(0);
    problem.classes = 1 + static_cast<int>(random() % 6);
    problem.halves = 1 + static_cast<int>(random() % 2);
    problem.on_device = random() % 2 == 0;
    problem.extra_host_bytes = random() % 50;
    problem.host_bytes = 130 + random() % 4000;
    int passes = 10'000;
    for (problem.backend_bytes = 130; problem.backend_bytes < 15'000; problem.backend_bytes += 1 + random() % 200) {
      const MemoryPlan plan = plan_memory(problem);
      const std::size_t sums = std::size_t{10} * problem.halves * plan.slab_planes * plan.classes_per_pass;
      const std::size_t finish = problem.halves > 1 ? 900 : 300;
      const std::size_t extra = problem.on_device ? 0 : problem.extra_host_bytes;
      ASSERT_LE(sums + (plan.finish == FinishPlace::backend ? finish : 20), plan.backend_bytes);
      ASSERT_LE(plan.backend_bytes + extra, problem.backend_bytes);
      ASSERT_LE(plan.finish_bytes + problem.extra_host_bytes,
                problem.on_device ? problem.host_bytes : problem.backend_bytes);
      ASSERT_TRUE(plan.slab_planes == 100 || (plan.classes_per_pass == 1 && plan.finish != FinishPlace::backend));
      ASSERT_LE(pass_count(problem, plan), passes) << trial << " " << problem.backend_bytes;
      passes = pass_count(problem, plan);
    }
  }
}

/// These take the GPU backend's own figures, which need CUDA in the build but no device.
class GpuPlan : public testing::Test {
  void SetUp() override {
    try {
      gpu::memory_need(Plan({}, {{.box_px = 16}}));
    } catch (const Error& error) {
      GTEST_SKIP() << error.what();
    }
  }
};

MemoryProblem gpu_problem(int box, const Device& device, std::optional<std::size_t> cap, std::size_t host_bytes) {
  const Plan plan({}, {{.box_px = box}});
  const Hardware hardware{.make_backend = {},
                          .threads = 16,
                          .on_device = true,
                          .need = gpu::memory_need(plan),
                          .backend_bytes = device_share_bytes(device, cap),
                          .host_bytes = host_bytes};
  return memory_problem(plan, {}, hardware, {});
}

TEST_F(GpuPlan, Box256RunsInOnePassOnACardOf8GB) {
  const MemoryProblem problem = gpu_problem(256, {.free_bytes = 7 * kGiB}, std::nullopt, 8 * kGiB);
  EXPECT_EQ(plan_memory(problem).finish, FinishPlace::backend);
}

TEST_F(GpuPlan, Box512FitsUnder8GWithCudasOwnShare) {
  const MemoryProblem problem = gpu_problem(512, {.free_bytes = 78 * kGiB}, 8 * kGiB, 100 * kGiB);
  EXPECT_LE(plan_memory(problem).backend_bytes + gpu::kContextBytes, 8 * kGiB);
}

TEST_F(GpuPlan, Box1024NeedsNoDiskWithACardOf80GBAndAHostOf128) {
  const MemoryProblem problem = gpu_problem(1024, {.free_bytes = 78 * kGiB}, std::nullopt, 110 * kGiB);
  EXPECT_EQ(pass_count(problem, plan_memory(problem)), 1);
  EXPECT_NE(plan_memory(problem).finish, FinishPlace::disk);
}

TEST(DeviceShare, BackendsOnOneDeviceSplitIt) {
  EXPECT_EQ(device_share_bytes({.free_bytes = 40 * kGiB, .backends = 2}, std::nullopt), 20 * kGiB);
  EXPECT_EQ(device_share_bytes({.free_bytes = 40 * kGiB, .backends = 2}, kGiB), kGiB / 2);
  EXPECT_EQ(device_share_bytes({.free_bytes = 40 * kGiB, .backends = 2, .processes = 2}, 8 * kGiB),
            4 * kGiB - gpu::kContextBytes);
  EXPECT_EQ(device_share_bytes({.free_bytes = 3 * kGiB}, 8 * kGiB), 3 * kGiB);
}

TEST(HostMemory, IsTheLeastOfWhatIsFreeAndEveryControlGroupsRoom) {
  const test::ScratchFolder root;
  const auto write = [&](const std::string& name, const char* text) {
    std::filesystem::create_directories(std::filesystem::path(root / name).parent_path());
    std::ofstream(root / name) << text;
  };
  write("proc/meminfo", "MemTotal: 9000 kB\nMemFree: 100 kB\nMemAvailable: 8000 kB\n");
  EXPECT_EQ(available_host_bytes(root / ""), 8000 * 1024U);

  write("proc/self/cgroup", "0::/job/step\n");
  write("sys/fs/cgroup/job/step/memory.max", "max\n");
  write("sys/fs/cgroup/job/memory.max", "5000\n");
  write("sys/fs/cgroup/job/memory.current", "4000\n");
  write("sys/fs/cgroup/job/memory.stat", "anon 1000\ninactive_file 2500\nactive_file 500\n");
  EXPECT_EQ(available_host_bytes(root / ""), 4000U);

  write("proc/self/cgroup", "5:cpu:/a\n4:memory:/a\n");
  write("sys/fs/cgroup/memory/a/memory.limit_in_bytes", "3000\n");
  write("sys/fs/cgroup/memory/a/memory.usage_in_bytes", "1000\n");
  EXPECT_EQ(available_host_bytes(root / ""), 2000U);
}

}  // namespace
}  // namespace recfourier::engine
