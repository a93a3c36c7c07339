#pragma once

#include <iosfwd>

#include "plugin/compare/comparison.hpp"

namespace recfourier::tools {

/// Prints the figures, then throws Error if the relative error is above the limit.
void compare(MapsToCompare maps, double max_error, std::ostream& out);

}  // namespace recfourier::tools
