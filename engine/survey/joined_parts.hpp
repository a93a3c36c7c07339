#pragma once

#include "recfourier/engine/engine.hpp"

namespace recfourier::engine {

/// Raises Check::images if the job's tables have opposite contrast or are far apart in grey scale, or if the optics
/// groups of its one table have opposite contrast. It makes a small map of a sample of each, on the host.
void check_parts_agree(const Plan& plan, const Job& job, const EngineOptions& options, int threads, Observer& observer);

}  // namespace recfourier::engine
