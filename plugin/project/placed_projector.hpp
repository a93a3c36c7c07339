#pragma once

#include <memory>
#include <span>
#include <string_view>

#include "recfourier/core/observer.hpp"
#include "recfourier/core/projector.hpp"
#include "recfourier/engine/placement.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// How many images of this box a projector makes in a fraction of a second, between two polls.
std::size_t images_per_step(const engine::Placement& placement, int box_px);

/// A projector, and where it works.
struct PlacedProjector {
  std::unique_ptr<Projector> projector;
  engine::Placement placement;
};

/// The placement, if such a projector fits it. If it does not fit a GPU that was not asked for, the CPU, with a notice.
/// Throws Error if it does not fit otherwise.
engine::Placement find_room(const Plan& plan, const ProjectorOptions& own, const Options& options,
                            engine::Placement placement, Observer& observer);
/// `device` is a position among the placement's.
std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& own,
                                          const engine::Placement& placement, std::size_t device = 0);
/// Both steps.
PlacedProjector place_projector(const Plan& plan, const Options& options, engine::Placement placement,
                                Observer& observer);

inline constexpr std::size_t kCheckedParticles = 24;

/// The reference backend's, for a cross-check. Throws Error if it does not fit the memory.
std::unique_ptr<Projector> make_exact_projector(const Plan& plan, int map_count);
/// Gives a cross-check's relative difference, √(error / power), to Observer::outcome. Throws Error if it is too large.
void announce_projector_check(const engine::Placement& placement, double error, double power, std::string_view what,
                              std::size_t images, Observer& observer);

/// Compares the images of a sample of the particles with the reference's in that way. `placed` holds `map` already.
void cross_check_projector(const PlacedProjector& placed, const Plan& plan, const Volume& map,
                           std::span<const Particle> particles, Observer& observer);

}  // namespace recfourier
