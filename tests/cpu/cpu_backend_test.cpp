#include "recfourier/cpu/cpu_backend.hpp"

#include <atomic>
#include <cstring>
#include <thread>

#include "cpu/candidates.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::test {

RECFOURIER_BACKEND_SUITE(Cpu, cpu_candidates());

namespace {

Scenario with_settings(const char* name, const Settings& wanted, int box, int count, bool covers_grid) {
  return {name, [wanted](Settings& settings, ImageSet&) { settings = wanted; }, box, count, covers_grid};
}

/// The cases that take a path of their own in this backend.
std::vector<Scenario> own_scenarios() {
  const auto extreme_scales = [](Settings&, ImageSet& set) {
    const float scales[] = {0.02F, 0.2F, 0.31F, 1, 15};
    for (Particle& particle : set.particles) particle.scale = scales[particle.id % 5];
  };
  const auto sharpened = [](Settings& settings, ImageSet& set) {
    settings.ctf = CtfMode::weighted;
    settings.max_resolution_per_px = 0.04;
    for (Particle& particle : set.particles) particle.ctf.bfactor_angstrom2 = -30'000;
  };
  return {
      with_settings("WideTiles", {.image_padding = 1, .grid_padding = 3}, 20, 6, false),
      with_settings("LoneSamples", {.image_padding = 1, .grid_padding = 5}, 14, 6, false),
      with_settings("LoneSamplesXmipp", {.method = Method::xmipp, .image_padding = 1, .grid_padding = 5}, 14, 6, false),
      {"ExtremeScales", extreme_scales, 24, 10, false},
      {"EnvelopeOverflowsWhereNotKept", sharpened, 16, 5, false},
      with_settings("NarrowTableBlob", {.blob = BlobShape{1.2, 0, 50}}, 16, 6, false),
      with_settings("NarrowCentredBlob", {.blob = BlobShape{1.3, 0, 5}, .refine_steps = 0}, 16, 6, false),
      with_settings("NarrowBlobThatFallsToZero", {.blob = BlobShape{1.5, 2, 7}, .refine_steps = 0}, 16, 6, false),
      with_settings("FlatBlob", {.blob = BlobShape{1.2, 0, 0}, .refine_steps = 0}, 16, 2, false),
      with_settings("WidestBlob", {.blob = BlobShape{8, 2, 60}}, 16, 2, false),
      // On these grids a worker fills several bricks above one another, and goes round its ring of planes.
      with_settings("Towers", {}, 72, 40, false),
      with_settings("TowersXmipp", {.method = Method::xmipp}, 63, 20, false),
      with_settings("TowersWideBlob", {.blob = BlobShape{3.2, 0, 22}}, 60, 8, false),
      with_settings("FastManyBricks", {.fast = true}, 45, 10, false),
      with_settings("FastWideBlob", {.blob = BlobShape{3.2, 0, 22}, .fast = true}, 10, 100, true),
  };
}

bool same_bits(Backend& a, Backend& b, const Plan& plan) {
  const Sums left = read_sums(a, plan, 0, 1);
  const Sums right = read_sums(b, plan, 0, 1);
  return std::ranges::equal(left.num, right.num) && std::ranges::equal(left.den, right.den);
}

std::unique_ptr<Backend> inserted(const Plan& plan, const ImageSet& set, const BackendOptions& options,
                                  std::size_t batch_size = 1000) {
  auto backend = cpu::make_backend(plan, options);
  insert_all(*backend, plan, set, batch_size);
  return backend;
}

}  // namespace

INSTANTIATE_TEST_SUITE_P(CpuOnly, AgainstReference,
                         testing::Combine(testing::ValuesIn(cpu_candidates()), testing::ValuesIn(own_scenarios())),
                         [](const auto& test) {
                           return std::get<0>(test.param).name + "_" + std::get<1>(test.param).name;
                         });

TEST(CpuBackend, BitsDoNotDependOnHowBatchesAreCut) {
  const ImageSet set = gaussian_set(8, 5000, 1);
  const Plan plan({}, set.optics);
  const auto whole = inserted(plan, set, {}, 5000);
  ASSERT_LT(whole->batch_size(), 2500U);
  EXPECT_TRUE(same_bits(*inserted(plan, set, {.threads = 3, .host_images = 2}, 77), *whole, plan));
}

TEST(CpuBackend, BitsDoNotDependOnThreadsWhereBricksOverlap) {
  const ImageSet set = gaussian_set(72, 20, 1);
  for (const Settings& settings : {Settings{}, Settings{.method = Method::xmipp}, Settings{.fast = true}}) {
    const Plan plan(settings, set.optics);
    EXPECT_TRUE(same_bits(*inserted(plan, set, {.threads = 7}), *inserted(plan, set, {}), plan));
  }
}

TEST(CpuBackend, ShrinksItsBatchesToTheMemoryGiven) {
  const ImageSet set = gaussian_set(16, 40, 1);
  const Plan plan({.operators = point_group("i3").value_or(std::vector<Matrix3>{}), .copies = Copies::inserted},
                  set.optics);
  const MemoryNeed need = cpu::memory_need(plan, 4);
  const std::size_t sums_bytes = need.plane_bytes * plan.grid().size;
  const auto roomy = inserted(plan, set, {});
  EXPECT_EQ(cpu::make_backend(plan, {.threads = 4, .memory_bytes = sums_bytes + need.good_batch_bytes})->batch_size(),
            roomy->batch_size());
  EXPECT_EQ(cpu::make_backend(plan, {.memory_bytes = sums_bytes + need.least_batch_bytes})->batch_size(), 1U);

  const std::size_t tight_bytes = sums_bytes + need.least_batch_bytes + 200'000;
  const auto tight = inserted(plan, set, {.memory_bytes = tight_bytes});
  ASSERT_LT(tight->batch_size(), set.particles.size() / 2);
  EXPECT_TRUE(same_bits(*inserted(plan, set, {.threads = 4, .memory_bytes = tight_bytes}), *tight, plan));
  // The same float32 terms, added in another order.
  EXPECT_LE(difference(read_sums(*tight, plan, 0, 1), read_sums(*roomy, plan, 0, 1)).num, 1e-5);
}

TEST(CpuBackend, CutsTheExpectedImagesIntoEqualBatches) {
  const Plan plan({}, {{.box_px = 16}});
  const std::size_t full = cpu::make_backend(plan, {})->batch_size();
  const auto batch_size = [&](std::size_t images) {
    return cpu::make_backend(plan, {.expected_images = images})->batch_size();
  };
  EXPECT_EQ(batch_size(5), 5U);
  EXPECT_EQ(batch_size(20 * full), full);
  EXPECT_EQ(batch_size(3 * full), full / 4 * 3);
  EXPECT_EQ(batch_size(full), full / 2);
  EXPECT_EQ(batch_size(full / 2 + 1), full / 4 + 1);
}

TEST(CpuBackend, ReadsEachImageOfPositiveWeightOnce) {
  ImageSet set = gaussian_set(8, 60);
  for (Particle& particle : set.particles) particle.weight = particle.id % 13 == 4 ? 0 : 1;
  const Plan plan({.helix = Helix{20, 3, 3}}, set.optics);
  std::vector<std::atomic<int>> reads(set.particles.size());
  const auto read = [&](std::size_t first, std::size_t count, std::byte* out) {
    std::memset(out, 0, count * set.images[0].size() * sizeof(float));
    for (std::size_t i = first; i < first + count; ++i) ++reads[i];
  };
  cpu::make_backend(plan, {.threads = 3})->insert({set.particles, {}, read});
  for (const Particle& particle : set.particles) EXPECT_EQ(reads[particle.id], particle.weight > 0 ? 1 : 0);
}

TEST(CpuBackend, NamesTheLowestBadIdWhateverItsPosition) {
  ImageSet set = gaussian_set(8, 40);
  for (Particle& particle : set.particles) particle.id = 100 - particle.id;
  set.images[3][5] = NAN;
  set.images[30][63] = -INFINITY;
  try {
    inserted(Plan({}, set.optics), set, {.threads = 3});
    ADD_FAILURE() << "no error";
  } catch (const BadImage& error) {
    EXPECT_EQ(error.particle_id(), 70U);
  }
}

TEST(CpuBackend, TwoCanRunAtOnce) {
  const ImageSet set = gaussian_set(17, 40, 1);
  const Plan plan({}, set.optics);
  const auto make = [&] { return inserted(plan, set, {.threads = 2})->finish({}).volume; };
  Volume theirs;
  std::thread other([&] { theirs = make(); });
  const Volume ours = make();
  other.join();
  EXPECT_TRUE(std::ranges::equal(ours.voxels, theirs.voxels));
}

}  // namespace recfourier::test
