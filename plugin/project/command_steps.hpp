#pragma once

// What the project and subtract commands do alike.

#include <span>
#include <string>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// The box of a map or mask, and its voxel size after --voxel_size. It reads no voxels.
metadata::StandIn size_of_map(const std::string& name, const Options& options);
/// Throws Error, with the file's name, unless they are the plan's.
void check_map_size(const metadata::StandIn& map, const metadata::ProjectionSet& set, const Plan& plan);
/// Throws Error if it holds NaN or infinity.
Volume read_finite_map(const std::string& name, int threads);

/// The files that were written, and at verbosity 2 the stages' times.
void tell_files(std::span<const std::string> names, std::span<const StageTime> stages, double seconds, int verbosity,
                Observer& observer);

}  // namespace recfourier
