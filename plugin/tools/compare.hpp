#pragma once

#include <iosfwd>
#include <limits>
#include <string>

namespace recfourier::tools {

/// The options of `compare`, with their defaults. Its help says what each does.
struct Comparison {
  std::string map{};
  std::string reference{};
  double max_error = std::numeric_limits<double>::infinity();
  int threads = 1;
};

/// Prints the figures, then throws Error if the error is above the limit.
void compare(const Comparison& comparison, std::ostream& out);

}  // namespace recfourier::tools
