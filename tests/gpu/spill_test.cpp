// A finish that has to put arrays in host memory. It is built both for the GPU and for the emulator.

#include <gtest/gtest.h>

#include <algorithm>
#include <array>
#include <cstdlib>

#include "recfourier/core/sums.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/gpu/plane_copy.hpp"
#include "support/gaussian_set.hpp"

namespace recfourier::test {
namespace {

class Spill : public testing::TestWithParam<const char*> {
  void SetUp() override {
    const std::string problem = gpu::diagnose().problem;
    if (!problem.empty() && std::getenv("RECFOURIER_REQUIRE_GPU") == nullptr) GTEST_SKIP() << "no GPU: " << problem;
  }
};

/// Both halves and their total, in a run's order.
std::vector<Volume> maps_of(Finisher& finisher) {
  std::vector<Volume> maps;
  for (const int half : {0, 1}) maps.push_back(finisher.finish({.sums = {half}}).volume);
  maps.push_back(finisher.finish({.sums = {0, 1}, .keep_sums = false}).volume);
  return maps;
}

TEST_P(Spill, AnyMemoryGivesTheSameMaps) {
  ImageSet set = gaussian_set(12, 80, 1);
  for (Particle& particle : set.particles) particle.sum = particle.id % 2;
  Settings settings{.refine_steps = 2, .operators = point_group(GetParam()).value_or(std::vector<Matrix3>{})};
  if (settings.operators.size() == 2) settings.helix = Helix{31, 2, 3};
  const Plan plan(settings, set.optics);
  const MemoryNeed need = gpu::memory_need(plan);
  const std::size_t pair_bytes = need.plane_bytes * plan.grid().size;

  const auto roomy = gpu::make_backend(plan, {.sum_count = 2, .expected_images = 40});
  insert_all(*roomy, plan, set);
  std::array halves{Sums(plan.grid()), Sums(plan.grid())};
  const PlaneRange all{0, plan.grid().size};
  for (const int half : {0, 1}) roomy->read_planes(half, all, halves.at(half).num, halves.at(half).den);
  const std::vector<Volume> expected = maps_of(*roomy);

  const auto check_maps = [&](Finisher& finisher) {
    const std::vector<Volume> found = maps_of(finisher);
    for (std::size_t i = 0; i < found.size(); ++i) EXPECT_LE(map_difference(found[i], expected[i]), 1e-5) << i;
  };
  const auto check = [&](std::unique_ptr<Finisher> finisher) {
    for (const int half : {0, 1}) finisher->add_planes(half, all, halves.at(half).num, halves.at(half).den);
    check_maps(*finisher);
  };
  const std::size_t least_bytes = std::max(need.spilling_finish_bytes, need.least_batch_bytes);
  for (const std::size_t spare_bytes : {std::size_t{0}, pair_bytes / 2, 3 * pair_bytes / 2}) {
    SCOPED_TRACE(spare_bytes);
    check(gpu::make_backend(plan, {.sum_count = 2, .memory_bytes = 2 * pair_bytes + least_bytes + spare_bytes}));
    check(gpu::make_finisher(plan, {.sum_count = 2, .memory_bytes = need.spilling_finish_bytes + spare_bytes}));
  }

  const auto of_slabs = gpu::make_finisher(plan, {.sum_count = 2, .memory_bytes = need.spilling_finish_bytes});
  for (const PlaneRange planes : {PlaneRange{0, 10}, PlaneRange{10, all.count - 10}}) {
    const auto slab = gpu::make_backend(plan, {.sum_count = 2, .slab = planes, .expected_images = 40});
    insert_all(*slab, plan, set);
    for (const int half : {0, 1}) ASSERT_TRUE(gpu::copy_planes(*slab, half, *of_slabs, half, planes));
  }
  check_maps(*of_slabs);
}

INSTANTIATE_TEST_SUITE_P(Groups, Spill, testing::Values("c1", "c2", "d3", "i2"));

}  // namespace
}  // namespace recfourier::test
