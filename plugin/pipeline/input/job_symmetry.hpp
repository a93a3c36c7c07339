#pragma once

#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Unless --sym was given, sets the point group and the helix to those of the RELION jobs that the set was read from,
/// and adds a notice to the set. Throws Error if a job does not tell, or if they differ.
void take_symmetry_of_jobs(Options& options, metadata::ProjectionSet& set);

}  // namespace recfourier
