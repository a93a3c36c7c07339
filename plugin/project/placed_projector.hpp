#pragma once

#include <memory>
#include <span>

#include "recfourier/core/observer.hpp"
#include "recfourier/core/projector.hpp"
#include "recfourier/engine/placement.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// A projector of one map, and where it works.
struct PlacedProjector {
  std::unique_ptr<Projector> projector;
  engine::Placement placement;

  /// How many images of this box it makes in a fraction of a second, between two polls.
  std::size_t images_per_step(int box_px) const;
};

/// On the placement's backend. If the map does not fit a GPU that was not asked for, it takes the CPU and says so.
/// Throws Error if it does not fit otherwise.
PlacedProjector place_projector(const Plan& plan, const Options& options, engine::Placement placement,
                                Observer& observer);

/// Compares the images of a sample of the particles with the reference's, and gives the difference to
/// Observer::outcome. Throws Error if it is above the tolerance. `placed` holds `map` already.
void cross_check_projector(const PlacedProjector& placed, const Plan& plan, const Volume& map,
                           std::span<const Particle> particles, Observer& observer);

}  // namespace recfourier
