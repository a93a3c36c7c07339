#pragma once

// --reslog: each half's particles go into several pairs of sums, and a subset's map is that of the first few.

#include <vector>

#include "plugin/pipeline/input/selection/selection.hpp"
#include "plugin/pipeline/maps/map_form.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// The subsets hold 1/16, 1/8, 1/4, 1/2 and all of the particles.
inline constexpr int kResLogSubsets = 5;

/// The layout for the engine: with --reslog a class has a pair of sums for each part of each half, as 2 · part + half.
engine::SumLayout engine_layout(engine::SumLayout layout, const Options& options);

struct Subsets {
  std::vector<Particle> particles;  ///< The selected ones, with Particle::sum as in that layout.
  std::vector<std::size_t> counts;  ///< As Selection::counts.
};

/// The copies of an image stay together, and so do the tilts of a particle.
Subsets split_into_subsets(const Selection& selection, const metadata::ProjectionSet& set);

/// Adds the plot to maps.validation, if its halves have a resolution. It leaves the sums as they are.
void add_reslog(Reconstruction& maps, const engine::ClassSums& sums, const MapForm& form, const Options& options,
                Observer& observer);

}  // namespace recfourier
