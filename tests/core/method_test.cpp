// The plan and the finish, through the reference backend, against a volume known in closed form.

#include <gmock/gmock.h>
#include <gtest/gtest.h>

#include <cmath>
#include <numeric>

#include "recfourier/core/error.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "support/gaussian_set.hpp"

namespace recfourier::test {
namespace {

using testing::HasSubstr;
using testing::ThrowsMessage;

Volume reconstruct(const Settings& settings, const ImageSet& set) {
  const Plan plan(settings, set.optics);
  const auto backend = reference::make_backend(plan);
  insert_all(*backend, plan, set);
  return backend->finish({}).volume;
}

TEST(Method, RecoversTheVolumeWithItsGreyScale) {
  for (const int box : {24, 25}) {
    const ImageSet set = gaussian_set(box, 400);
    const double refined = map_difference(reconstruct({}, set), gaussian_volume(box));
    EXPECT_LT(refined, 0.003) << box;
    EXPECT_LT(2 * refined, map_difference(reconstruct({.refine_steps = 0}, set), gaussian_volume(box)));
  }
}

TEST(Method, TheGreyScaleDoesNotDependOnThePaddings) {
  const ImageSet set = gaussian_set(24, 300);
  const Volume truth = gaussian_volume(24);
  for (const auto& [image, grid] : {std::pair{3.0, 1.5}, std::pair{1.5, 2.0}, std::pair{1.0, 1.0}}) {
    const Volume map = reconstruct({.image_padding = image, .grid_padding = grid}, set);
    const auto along_truth = [&](const Volume& volume) {
      return std::inner_product(truth.voxels.begin(), truth.voxels.end(), volume.voxels.begin(), 0.0);
    };
    EXPECT_NEAR(along_truth(map) / along_truth(truth), 1, 0.01) << image << " " << grid;
  }
}

TEST(Method, SymmetrizingChangesNothingInSumsThatAreSymmetric) {
  const ImageSet set = gaussian_set(12, 2, 1);
  const Plan plan({.operators = point_group("oh").value_or(std::vector<Matrix3>{}), .copies = Copies::inserted},
                  set.optics);
  const auto backend = reference::make_backend(plan);
  insert_all(*backend, plan, set);
  Sums raw(plan.grid());
  backend->read_planes(0, {0, plan.grid().size}, raw.num, raw.den);
  const SumsDifference gap = difference(read_sums(*backend, plan, 0, 2), raw);
  EXPECT_LT(gap.num, 1e-6);
  EXPECT_LT(gap.den, 1e-6);
}

TEST(Plan, RefusesWhatCannotWorkAndNamesTheOption) {
  const auto refuses = [](const Settings& settings, const char* message) {
    EXPECT_THAT([&] { Plan(settings, {Optics{.box_px = 32, .voltage_kv = 300}}); },
                ThrowsMessage<UsageError>(HasSubstr(message)));
  };
  refuses({.grid_padding = 0.9}, "--padding");
  refuses({.max_resolution_per_px = NAN}, "--max_resolution");
  refuses({.max_resolution_per_px = 0.001}, "keeps no frequency");
  refuses({.blob = BlobShape{1.9, 5, 15}}, "order of --blob");
  refuses({.blob = BlobShape{4, 0, 3}}, "reaches zero inside the box");
  refuses({.ewald = Ewald::positive}, "--ewald needs --ctf");
  refuses({.box = 34}, "--box 34");
  refuses({.operators = point_group("o").value_or(std::vector<Matrix3>{}), .helix = Helix{10, 5, 3}}, "--helix");
}

TEST(Plan, DoesNotRefineWhereTheBlobsTransformVanishesInThePadding) {
  const Plan plan({.blob = BlobShape{2, 0, 6}}, {Optics{.box_px = 32}});
  EXPECT_EQ(plan.settings().refine_steps, 0);
  EXPECT_THAT(plan.notices(), testing::ElementsAre(HasSubstr("not refined")));
}

}  // namespace
}  // namespace recfourier::test
