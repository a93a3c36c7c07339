#pragma once

// Objections to a project's geometry. Each is for use while the set has a row for each particle.

#include <cstdint>
#include <span>
#include <vector>

#include "metadata/tomography/particles.hpp"

namespace recfourier::metadata::tomography {

/// Angles that are missing, all alike, in radians, or converted to degrees twice.
void check_particle_angles(SetBuilder& builder, const Block& block, const std::vector<Site>& sites);

/// The same for a series' tilts, and matrices that distort a map of this box.
void check_tilts(SetBuilder& builder, const Series& series, int map_box);

/// Particles outside their tomogram. `unseen` are the sorted positions of the rows that no tilt shows.
void check_positions(SetBuilder& builder, const std::vector<Site>& sites, std::span<const std::uint32_t> unseen);

}  // namespace recfourier::metadata::tomography
