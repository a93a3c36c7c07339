#pragma once

// A particle that was picked twice has the same noise in both its images. In two halves, that passes for signal.

#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/metadata/projection_set.hpp"

namespace recfourier {

/// The ids of the particles that repeat another: a different image of the same place, in the same pose but for
/// `operators`. One of each pair is listed, whatever the order of the rows. Segments of filaments are never.
std::vector<std::uint32_t> find_duplicates(std::span<const Particle> particles, const metadata::ProjectionSet& set,
                                           std::span<const Matrix3> operators);

}  // namespace recfourier
