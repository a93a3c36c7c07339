#pragma once

#include <span>
#include <string>
#include <vector>

#include "recfourier/plugin/option_table.hpp"
#include "recfourier/plugin/subtract.hpp"

namespace recfourier {

std::vector<OptionSpec> subtract_option_table();

/// From arguments of that table, by name. `leading` are the words before them.
SubtractOptions make_subtract_options(std::span<const std::string> leading, std::vector<Argument> arguments);

/// Throws UsageError for what is missing, out of range, in conflict, or of no use to a subtraction.
void check_subtract_options(const SubtractOptions& options);

}  // namespace recfourier
