#pragma once

#include <vector>

#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {

/// One set of the particles of several, which were read with these options. If any has problems, it has those alone.
ProjectionSet join(std::vector<ProjectionSet> sets, const ReadOptions& options);

}  // namespace recfourier::metadata
