#pragma once

// The pass that reads each image, subtracts, moves, crops and writes it.

#include <functional>
#include <span>

#include "plugin/project/placed_projector.hpp"
#include "plugin/project/stack_files.hpp"
#include "plugin/subtract/geometry.hpp"

namespace recfourier {

struct SubtractionPass {
  const metadata::ProjectionSet& set;
  const Plan& plan;
  const Geometry& geometry;
  std::span<const float> scales;  ///< By Particle::id.
  double grey_scale;              ///< Multiplies them all.
  StackFiles& files;

  /// `particles` are in the order for reading, and Particle::sum is the projector's map. `advance` gets the number
  /// of images of each step.
  void run(std::span<const Particle> particles, const PlacedProjector& placed,
           const std::function<void(std::size_t)>& advance) const;
};

}  // namespace recfourier
