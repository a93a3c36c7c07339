#pragma once

// Which half each row of a table goes to.

#include <cstddef>
#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/metadata/projection_set.hpp"

namespace recfourier {

/// SplitMix64's finalizer. Saved sums rely on the split, so it must never change.
std::uint64_t mix(std::uint64_t x);

/// For each row of a set, 0 or 1.
using Halves = std::vector<std::uint8_t>;

/// For each row, one name for all the copies of its image.
using Images = std::span<const io::ImageRef>;

/// Gives the rows of the tables that have a split their own halves, and leaves the others as they are.
Halves with_table_halves(const metadata::ProjectionSet& set, Halves halves);

/// It follows no pattern of the table, and gives an image the same half in every table that holds it.
Halves split_by_image(const metadata::ProjectionSet& set, Images images);

bool has_filaments(const metadata::ProjectionSet& set);
/// A filament's segments overlap, so they stay together. Rows of no filament are split by image.
Halves split_by_filament(const metadata::ProjectionSet& set, Images images);
/// How many of the particles are in another half than most of their filament.
std::size_t count_cut_segments(std::span<const Particle> particles, const metadata::ProjectionSet& set,
                               const Halves& halves);

/// Keeps `count` of the particles, as many from one half as from the other as far as they go. It depends on the seed
/// and the rows' numbers alone, and a smaller draw is a part of a larger one.
void draw_at_random(std::vector<Particle>& particles, const metadata::ProjectionSet& set, const Halves& halves,
                    std::size_t count, int seed);

/// How many of the particles have an image that one of them in the other half has too.
std::size_t count_shared_images(std::span<const Particle> particles, Images images, const Halves& halves);

}  // namespace recfourier
