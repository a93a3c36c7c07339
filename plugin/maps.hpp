#pragma once

// From a class's sums to its maps. The halves come first, since their analysis can filter the full map.

#include <functional>

#include "plugin/analysis.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// The class's counts, and its half maps if the sums keep the halves apart.
Reconstruction make_half_maps(const engine::ClassSums& sums, const Options& options, Observer& observer);

using Finish = std::function<FinishedMap(const FinishRequest&)>;

/// It uses the sums up. A caller that finishes in a way of its own passes that in place of the backend's.
Volume make_full_map(const engine::ClassSums& sums, const Analysis& analysis, const Options& options,
                     Observer& observer, const Finish& finish = {});

}  // namespace recfourier
