#pragma once

// What a run read and will apply, in words.

#include <string>
#include <vector>

#include "plugin/pipeline/input/selection/selection.hpp"
#include "recfourier/analysis/report.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

using report::Facts;

/// The table and its images. The set may be one that has problems.
Facts table_facts(const metadata::ProjectionSet& set);
/// One fact for each optics group, up to a limit.
Facts optics_facts(const metadata::ProjectionSet& set);
Facts selection_facts(const Selection& selection, const Options& options);
Facts plan_facts(const Plan& plan, const std::string& symmetry_name);

/// --sym, with what it means for this table.
std::string symmetry_name(const Options& options, const metadata::ProjectionSet& set);
/// Tells the reader's notices and warnings, and those that follow from the selection.
void remark_on_table(const metadata::ProjectionSet& set, const Selection& selection, const Options& options,
                     Observer& observer);

/// Such as "1 row" or "5 rows".
std::string counted(std::size_t count, std::string_view noun);
/// A fact as one line, with the values aligned.
std::string to_line(const Facts::value_type& fact);

}  // namespace recfourier
