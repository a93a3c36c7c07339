#pragma once

#include <span>
#include <string>
#include <vector>

#include "recfourier/plugin/option_table.hpp"
#include "recfourier/plugin/project.hpp"

namespace recfourier {

/// Those of option_table() that bear on a projection, in their own words where they mean something else, and the
/// command's own.
std::vector<OptionSpec> project_option_table();

/// From arguments of that table, by name. `maps` are the words before them.
ProjectOptions make_project_options(std::span<const std::string> maps, std::span<const Argument> arguments);

/// Throws UsageError for an option of a reconstruction that a projection cannot heed.
void check_projection_options(const Options& options);
/// The same, and for what is missing or out of range.
void check_project_options(const ProjectOptions& options);

}  // namespace recfourier
