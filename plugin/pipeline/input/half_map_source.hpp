#pragma once

#include "plugin/pipeline/pipeline.hpp"

namespace recfourier {

/// validate_given_halves() for half maps in memory. Their voxel size is 0 if they have none.
Product validate_halves_in_memory(Request request, Volume half1, Volume half2, Observer& observer);

}  // namespace recfourier
