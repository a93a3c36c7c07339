#include "plugin/selection.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cstdint>
#include <filesystem>
#include <set>
#include <utility>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;
/// For each row of a set, 0 or 1.
using Halves = std::vector<std::uint8_t>;

/// SplitMix64's finalizer. Saved sums rely on the split, so it must never change.
std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

/// Of the name alone, so that the split survives moving the project or running from another folder.
std::uint64_t name_hash(const io::Stack& stack) {
  std::uint64_t hash = 0;
  for (const char c : std::filesystem::path(stack.path).filename().string()) {
    hash = mix(hash ^ static_cast<unsigned char>(c));
  }
  return hash;
}

Halves alternate_images(const std::vector<io::ImageRef>& images) {
  std::vector<io::ImageRef> distinct = images;
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  Halves halves(images.size());
  for (std::size_t i = 0; i < images.size(); ++i) {
    halves[i] = (std::lower_bound(distinct.begin(), distinct.end(), images[i]) - distinct.begin()) % 2;
  }
  return halves;
}

/// A coin sends one of images 2j and 2j + 1 of a file to each half. That balances whole stacks, follows no pattern
/// of the table, and gives an image the same half in every table that holds it.
Halves split_by_image(const ProjectionSet& set) {
  std::vector<std::uint64_t> seeds(set.stacks.size());
  std::transform(set.stacks.begin(), set.stacks.end(), seeds.begin(), name_hash);
  Halves halves(set.images.size());
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const io::ImageRef image = set.images[i];
    halves[i] = (mix(seeds[image.stack] + image.image / 2) ^ image.image) & 1U;
  }
  // Only a handful of images, or single-image files of one name, can all get the same side of the coin.
  const bool one_sided = std::adjacent_find(halves.begin(), halves.end(), std::not_equal_to()) == halves.end();
  return one_sided ? alternate_images(set.images) : halves;
}

Halves table_or_own_split(const ProjectionSet& set) {
  if (!set.has_halves) return split_by_image(set);
  Halves halves(set.rows.size());
  for (std::size_t i = 0; i < halves.size(); ++i) halves[i] = set.rows[i].half == 2 ? 1 : 0;
  return halves;
}

std::vector<int> class_numbers(const std::vector<Particle>& particles, const ProjectionSet& set) {
  std::set<int> numbers;
  for (const Particle& particle : particles) numbers.insert(static_cast<int>(set.rows[particle.id].class_number));
  return {numbers.begin(), numbers.end()};
}

void keep_class(std::vector<Particle>& particles, const ProjectionSet& set, int number) {
  const std::vector<int> present = class_numbers(particles, set);
  if (!std::binary_search(present.begin(), present.end(), number)) {
    constexpr std::size_t kListed = 20;
    throw Error(fmt::format("{} has no particle of class {}. Its classes are {}{}", set.table, number,
                            fmt::join(std::span(present).first(std::min(present.size(), kListed)), ", "),
                            present.size() > kListed ? ", ..." : ""));
  }
  std::erase_if(particles, [&](const Particle& p) { return std::cmp_not_equal(set.rows[p.id].class_number, number); });
}

void check_no_half_is_empty(const Selection& selection, const ProjectionSet& set) {
  const auto empty = std::find(selection.counts.begin(), selection.counts.end(), 0);
  if (empty == selection.counts.end()) return;
  const auto sum = static_cast<std::size_t>(empty - selection.counts.begin());
  const int class_number = selection.layout.classes[sum / 2];
  throw Error(fmt::format("half {} of {}{} is empty, so there are no half maps to make", sum % 2 + 1,
                          class_number == 0 ? "" : fmt::format("class {} of ", class_number), set.table));
}

}  // namespace

Selection select_particles(ProjectionSet& set, const Options& options) {
  Selection selection;
  std::vector<Particle>& particles = selection.particles = std::exchange(set.particles, {});
  Halves halves;
  if (options.half_maps || options.subset != 0) {
    halves = table_or_own_split(set);
    selection.own_split = !set.has_halves;
  }

  if (options.class_number > 0) keep_class(particles, set, options.class_number);
  if (options.class_number == kAllClasses) {  // In a SumLayout, class 0 stands for all the classes together.
    std::erase_if(particles, [&](const Particle& p) { return set.rows[p.id].class_number == 0; });
  }
  if (options.subset != 0) {
    std::erase_if(particles, [&](const Particle& p) { return halves[p.id] + 1 != options.subset; });
    if (particles.empty()) throw Error(fmt::format("half {} of {} is empty", options.subset, set.table));
  }
  if (!options.prepare_fsc.empty()) {
    halves.resize(set.rows.size());
    for (std::size_t i = 0; i < particles.size(); ++i) halves[particles[i].id] = 2 * i >= particles.size() ? 1 : 0;
  }
  selection.weighted = options.use_weights && set.has_weights;
  selection.zero_weights = std::erase_if(particles, [](const Particle& p) { return p.weight == 0; });
  if (particles.empty()) throw Error(fmt::format("every selected row of {} has weight 0", set.table));

  engine::SumLayout& layout = selection.layout;
  const bool all_classes = options.class_number == kAllClasses;
  layout.classes = all_classes ? class_numbers(particles, set) : std::vector{options.class_number};
  layout.halves = options.half_maps || !options.prepare_fsc.empty() ? 2 : 1;
  selection.counts.resize(layout.classes.size() * layout.halves);
  for (Particle& particle : particles) {
    const int number = all_classes ? static_cast<int>(set.rows[particle.id].class_number) : options.class_number;
    const auto place = std::lower_bound(layout.classes.begin(), layout.classes.end(), number) - layout.classes.begin();
    particle.sum = place * layout.halves + (layout.halves == 2 ? halves[particle.id] : 0);
    ++selection.counts[particle.sum];
  }
  check_no_half_is_empty(selection, set);
  return selection;
}

void order_for_reading(std::vector<Particle>& particles, const ProjectionSet& set, const Plan& plan) {
  // Sorting 16-byte keys is several times faster than sorting particles through two look-ups.
  std::vector<std::pair<std::uint64_t, std::uint64_t>> keys(particles.size());
  for (std::size_t i = 0; i < keys.size(); ++i) {
    const io::ImageRef image = set.images[particles[i].id];
    const PixelFormat format = set.stacks[image.stack].format;
    const std::uint64_t kind = std::uint64_t{plan.frame_index(particles[i].optics)} << 8U |
                               static_cast<unsigned>(format.type) << 1U | static_cast<unsigned>(format.swapped);
    keys[i] = {kind << 32U | image.stack, std::uint64_t{image.image} << 32U | i};
  }
  if (std::is_sorted(keys.begin(), keys.end())) return;
  std::sort(keys.begin(), keys.end());
  std::vector<Particle> ordered;
  ordered.reserve(particles.size());
  for (const auto& key : keys) ordered.push_back(particles[static_cast<std::uint32_t>(key.second)]);
  particles = std::move(ordered);
}

}  // namespace recfourier
