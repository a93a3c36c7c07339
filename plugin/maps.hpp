#pragma once

// From a class's sums to its maps. The halves come first, since their analysis can filter the full map.

#include <functional>

#include "plugin/analysis.hpp"
#include "plugin/journal.hpp"
#include "plugin/map_form.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// Tells how well the particles agree with their symmetry, and warns if they do not. It has to precede the maps.
void judge_symmetry(const Plan& plan, const engine::ClassSums& sums, const Options& options, Journal& journal);

/// The class's counts, and its half maps if the sums keep the halves apart and neither is empty.
Reconstruction make_half_maps(const engine::ClassSums& sums, const MapForm& form, Observer& observer);

using Finish = std::function<FinishedMap(const FinishRequest&)>;

/// It uses the sums up. A caller that finishes in a way of its own passes that in place of the backend's.
void add_full_map(Reconstruction& maps, const engine::ClassSums& sums, const MapForm& form, const Analysis& analysis,
                  const Options& options, Observer& observer, const Finish& finish = {});

}  // namespace recfourier
