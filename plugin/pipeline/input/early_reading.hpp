#pragma once

#include <thread>

#include "plugin/pipeline/input/selection/selection.hpp"

namespace recfourier {

/// Has the system fetch the first images into its cache, so that the disk works while the run is still starting.
/// The thread keeps no reference to the arguments, and leaves any failure for the run's own reading to tell.
std::jthread start_early_reading(const metadata::ProjectionSet& set, const Selection& selection);

}  // namespace recfourier
