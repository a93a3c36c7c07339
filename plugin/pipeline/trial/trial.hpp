#pragma once

// Before the long work, a table is tried on a sample of its images (docs/trial.md).

#include "plugin/pipeline/input/selection/selection.hpp"
#include "plugin/pipeline/trial/findings.hpp"

namespace recfourier {

/// Collective. What the images settle, the axes of --sym i, the signs and the contrast, goes into the first four
/// arguments on every rank. Only the writer reads images, and has findings.
Findings run_trial(metadata::ProjectionSet& set, Selection& selection, Options& options, Plan& plan, Observer& observer,
                   engine::Ranks& ranks);

}  // namespace recfourier
