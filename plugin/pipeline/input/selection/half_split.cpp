#include "plugin/pipeline/input/selection/half_split.hpp"

#include <algorithm>
#include <array>
#include <filesystem>
#include <numeric>

namespace recfourier {
namespace {

using metadata::ProjectionSet;

/// Of the name alone, so that the split survives moving the project or running from another folder.
std::uint64_t name_hash(const io::Stack& stack) {
  std::uint64_t hash = 0;
  for (const char c : std::filesystem::path(stack.path).filename().string()) {
    hash = mix(hash ^ static_cast<unsigned char>(c));
  }
  return hash;
}

Halves alternate_images(Images images) {
  std::vector<io::ImageRef> distinct(images.begin(), images.end());
  std::sort(distinct.begin(), distinct.end());
  distinct.erase(std::unique(distinct.begin(), distinct.end()), distinct.end());
  Halves halves(images.size());
  for (std::size_t i = 0; i < images.size(); ++i) {
    halves[i] = (std::lower_bound(distinct.begin(), distinct.end(), images[i]) - distinct.begin()) % 2;
  }
  return halves;
}

}  // namespace

std::uint64_t mix(std::uint64_t x) {
  x += 0x9e3779b97f4a7c15;
  x = (x ^ (x >> 30U)) * 0xbf58476d1ce4e5b9;
  x = (x ^ (x >> 27U)) * 0x94d049bb133111eb;
  return x ^ (x >> 31U);
}

Halves with_table_halves(const ProjectionSet& set, Halves halves) {
  halves.resize(set.rows.size());
  for (std::size_t i = 0; i < halves.size(); ++i) {
    if (set.rows[i].half != 0) halves[i] = set.rows[i].half == 2 ? 1 : 0;
  }
  return halves;
}

// A coin sends one of images 2j and 2j + 1 of a file to each half, which balances whole stacks.
Halves split_by_image(const ProjectionSet& set, Images images) {
  std::vector<std::uint64_t> seeds(set.stacks.size());
  std::transform(set.stacks.begin(), set.stacks.end(), seeds.begin(), name_hash);
  Halves halves(images.size());
  for (std::size_t i = 0; i < halves.size(); ++i) {
    const io::ImageRef image = images[i];
    halves[i] = (mix(seeds[image.stack] + image.image / 2) ^ image.image) & 1U;
  }
  // Only a handful of images, or single-image files of one name, can all get the same side of the coin.
  const bool one_sided = std::adjacent_find(halves.begin(), halves.end(), std::not_equal_to()) == halves.end();
  return one_sided ? alternate_images(images) : halves;
}

bool has_filaments(const ProjectionSet& set) {
  return std::ranges::any_of(set.rows, [](const metadata::RowInfo& row) { return row.filament != 0; });
}

// From the longest filament down, each goes to the half that has fewer rows so far. Checkpoints rely on this rule.
Halves split_by_filament(const ProjectionSet& set, Images images) {
  std::vector<std::size_t> lengths(std::ranges::max(set.rows, {}, &metadata::RowInfo::filament).filament +
                                   std::size_t{1});
  for (const metadata::RowInfo& row : set.rows) ++lengths[row.filament];
  std::vector<std::uint32_t> longest_first(lengths.size() - 1);
  std::iota(longest_first.begin(), longest_first.end(), 1);
  std::ranges::stable_sort(longest_first, std::greater{}, [&](std::uint32_t filament) { return lengths[filament]; });

  Halves of_filament(lengths.size());
  std::array<std::size_t, 2> totals{};
  for (const std::uint32_t filament : longest_first) {
    of_filament[filament] = totals[1] < totals[0] ? 1 : 0;
    totals.at(of_filament[filament]) += lengths[filament];
  }
  Halves halves = split_by_image(set, images);
  for (std::size_t i = 0; i < halves.size(); ++i) {
    if (const std::uint32_t filament = set.rows[i].filament; filament != 0) halves[i] = of_filament[filament];
  }
  return halves;
}

std::size_t count_cut_segments(std::span<const Particle> particles, const ProjectionSet& set, const Halves& halves) {
  std::vector<std::array<std::size_t, 2>> counts;
  for (const Particle& particle : particles) {
    const std::uint32_t filament = set.rows[particle.id].filament;
    if (filament == 0) continue;
    if (counts.size() < filament) counts.resize(filament);
    ++counts[filament - 1].at(halves[particle.id]);
  }
  std::size_t cut = 0;
  for (const auto& [first, second] : counts) cut += std::min(first, second);
  return cut;
}

void draw_at_random(std::vector<Particle>& particles, const ProjectionSet& set, const Halves& halves, std::size_t count,
                    int seed) {
  if (count >= particles.size()) return;
  // mix() is one to one, so no two rows have the same lot.
  const auto lot = [&, start = mix(seed)](const Particle& particle) { return mix(start + set.rows[particle.id].row); };
  std::array<std::vector<std::uint64_t>, 2> lots;
  for (const Particle& particle : particles) lots.at(halves[particle.id]).push_back(lot(particle));
  const std::size_t second = std::clamp(count / 2, count - std::min(count, lots[0].size()), lots[1].size());
  const std::array kept{count - second, second};
  std::array<std::uint64_t, 2> highest{};
  for (const int half : {0, 1}) {
    if (kept.at(half) == 0) continue;
    const auto last = lots.at(half).begin() + static_cast<std::ptrdiff_t>(kept.at(half) - 1);
    std::ranges::nth_element(lots.at(half), last);
    highest.at(half) = *last;
  }
  std::erase_if(particles, [&](const Particle& particle) {
    return kept.at(halves[particle.id]) == 0 || lot(particle) > highest.at(halves[particle.id]);
  });
}

std::size_t count_shared_images(std::span<const Particle> particles, Images images, const Halves& halves) {
  constexpr std::uint8_t kBothHalves = 3;
  std::vector<std::vector<std::uint8_t>> seen_in;  // For each image, a bit for each half.
  for (const Particle& particle : particles) {
    const io::ImageRef image = images[particle.id];
    if (seen_in.size() <= image.stack) seen_in.resize(image.stack + std::size_t{1});
    std::vector<std::uint8_t>& stack = seen_in[image.stack];
    if (stack.size() <= image.image) stack.resize(image.image + std::size_t{1});
    stack[image.image] |= 1U << halves[particle.id];
  }
  return std::ranges::count_if(particles, [&](const Particle& particle) {
    const io::ImageRef image = images[particle.id];
    return seen_in[image.stack][image.image] == kBothHalves;
  });
}

}  // namespace recfourier
