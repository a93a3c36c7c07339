#pragma once

// From options to what the stages before the sums take. A run, `merge`, `inspect` and Python's Reconstructor share it.
// All but checked_and_normalized() take normalized options.

#include <future>
#include <optional>
#include <string>
#include <vector>

#include "recfourier/core/plan.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

Options checked_and_normalized(const Options& given);

/// Throws UsageError for a missing -i or a wrong --sym, neither of which should wait for a table to be read.
void check_usage(const Options& options);

/// Nothing without --recenter.
std::optional<metadata::Recentring> recentring(const Options& options);
/// Reads the file of --indices.
metadata::ReadOptions read_options(const Options& options);
metadata::ProjectionSet read_tables(const Options& options);
/// --max_resolution in cycles per pixel of the first optics group. Outside Xmipp's names, above 1 it is in angstroms.
double highest_frequency_per_px(const Options& options, const Optics& first);
/// For Python's arrays. The microscope's values stand for a table's CTF.
Plan plan_for_arrays(const Options& options, const Optics& optics);
/// With a plain --sym i or t spelt out, if the table's program means other axes by it than this one does.
Options with_axes_of(const metadata::ProjectionSet& set, Options options);
Plan make_plan(const metadata::ProjectionSet& set, const Options& options, engine::Ranks& ranks);
/// Every file that a run reads.
std::vector<std::string> input_files(const metadata::ProjectionSet& set, const Options& options);

/// A GPU takes some tenths of a second to start, which it does in the background.
std::future<engine::Placement> start_backend(const Options& options, const engine::Ranks& ranks);
engine::EngineOptions engine_options(const Options& options, std::size_t classes = 1);

/// Tells the notices on the three.
void announce_plan(const Options& options, const Plan& plan, const engine::Placement& placement, Observer& observer);
/// With all filled in that the plan and the placement decided.
Options options_in_effect(Options options, const Plan& plan, const engine::Placement& placement);

}  // namespace recfourier
