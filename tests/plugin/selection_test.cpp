#include "plugin/pipeline/input/selection/selection.hpp"

#include <gmock/gmock.h>

#include <algorithm>
#include <map>
#include <random>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using io::ImageRef;
using testing::ElementsAre;

metadata::ProjectionSet set_of(const std::vector<std::string>& stacks, const std::vector<ImageRef>& images) {
  metadata::ProjectionSet set;
  set.optics = {{.box_px = 16}};
  for (const std::string& path : stacks) set.stacks.push_back({.path = path, .box_px = 16});
  set.images = images;
  set.rows.resize(images.size());
  for (std::uint32_t id = 0; id < images.size(); ++id) set.particles.push_back({.id = id});
  return set;
}

std::vector<ImageRef> every(std::uint32_t step, std::uint32_t count) {
  std::vector<ImageRef> images(count);
  for (std::uint32_t i = 0; i < count; ++i) images[i] = {0, i * step};
  return images;
}

Selection split(metadata::ProjectionSet set) {
  Options options;
  options.half_maps = true;
  return select_particles(set, options, true, false);
}

std::map<ImageRef, std::uint32_t> halves_by_image(const std::string& stack, const std::vector<ImageRef>& images) {
  std::map<ImageRef, std::uint32_t> halves;
  for (const Particle& particle : split(set_of({stack}, images)).particles) {
    EXPECT_EQ(halves.try_emplace(images[particle.id], particle.sum).first->second, particle.sum) << "copies part";
  }
  return halves;
}

TEST(OwnSplit, HalvesAWholeStackExactly) {
  EXPECT_THAT(split(set_of({"a.mrcs"}, every(1, 1000))).counts, ElementsAre(500, 500));
}

TEST(OwnSplit, IsBalancedWhenTheTableSkipsImagesInAPattern) {
  // Four standard deviations of a fair coin.
  for (const std::uint32_t step : {2, 4, 64}) {
    EXPECT_NEAR(split(set_of({"a.mrcs"}, every(step, 10000))).counts[0], 5000, 200) << step;
  }
}

TEST(OwnSplit, DependsOnlyOnTheImageAndKeepsItsCopiesTogether) {
  const std::vector<ImageRef> images = every(3, 100);
  std::vector<ImageRef> expanded;
  for (int copy = 0; copy < 3; ++copy) expanded.insert(expanded.end(), images.begin(), images.end());
  std::shuffle(expanded.begin(), expanded.end(), std::mt19937(1));
  EXPECT_EQ(halves_by_image("/moved/a.mrcs", expanded), halves_by_image("a.mrcs", images));
}

// Sums saved by one release are merged with those of the next. These values come from Python's integers.
TEST(OwnSplit, NeverChanges) {
  std::string halves;
  for (const auto& [image, half] : halves_by_image("a.mrcs", every(1, 24))) halves += half == 0 ? '1' : '2';
  EXPECT_EQ(halves, "121212122121212112122121");
}

TEST(OwnSplit, SeparatesSingleImageFilesOfOneName) {
  const auto set = set_of({"a/i.spi", "b/i.spi", "c/i.spi"}, {{0, 0}, {1, 0}, {2, 0}, {1, 0}});
  EXPECT_THAT(split(set).counts, ElementsAre(2, 2));
}

TEST(OwnSplit, RefusesCopiesOfOneImage) { EXPECT_THROW(split(set_of({"a.mrcs"}, every(0, 5))), Error); }

TEST(Selection, NamesTheClassWhoseHalfIsEmpty) {
  auto set = set_of({"a.mrcs"}, every(1, 3));
  set.has_halves = true;
  set.rows = {{.class_number = 1, .half = 1}, {.class_number = 1, .half = 2}, {.class_number = 4, .half = 2}};
  Options options;
  options.half_maps = true;
  options.class_number = kAllClasses;
  auto among_all = set;
  EXPECT_THAT(select_particles(among_all, options).counts, testing::ElementsAre(1, 1, 0, 1));
  options.class_number = 4;
  EXPECT_THAT([&] { select_particles(set, options); },
              testing::ThrowsMessage<Error>(testing::HasSubstr("half 1 of class 4")));
}

TEST(ReadingOrder, IsByFrameThenFormatThenFileThenIndex) {
  auto set = set_of({"a", "b", "c", "d"}, {{0, 0}, {3, 5}, {1, 70000}, {2, 9}, {1, 2}, {3, 1}});
  set.optics.push_back({.box_px = 32});
  set.particles[0].optics = 1;
  set.stacks[2].format.type = PixelType::float16;
  std::vector<Particle> particles = set.particles;
  order_for_reading(particles, set, Plan({}, set.optics));

  std::vector<std::uint32_t> ids(particles.size());
  std::ranges::transform(particles, ids.begin(), &Particle::id);
  EXPECT_THAT(ids, ElementsAre(3, 4, 2, 5, 1, 0));
}

}  // namespace
}  // namespace recfourier
