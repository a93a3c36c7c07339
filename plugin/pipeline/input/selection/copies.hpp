#pragma once

#include <span>
#include <vector>

#include "recfourier/metadata/projection_set.hpp"

namespace recfourier {

/// set.images, in which an image that is stored in two files has only its first name. It reads a few images of stacks
/// that are of one size, and of rows that have the same pose.
std::vector<io::ImageRef> without_copies(const metadata::ProjectionSet& set, std::span<const Particle> particles,
                                         int threads);

}  // namespace recfourier
