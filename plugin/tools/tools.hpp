#pragma once

// The subcommands that make and judge test data. Each parses its own arguments (those after its name, --help
// included), prints its results to `out`, and throws UsageError or Error.

#include <functional>
#include <iosfwd>
#include <string>
#include <vector>

namespace recfourier::tools {

/// Projections of a known volume. `poll` is called between images, from any thread. It may throw to cancel,
/// which leaves no file behind.
void run_simulate(const std::vector<std::string>& arguments, std::ostream& out, const std::function<void()>& poll = {});

/// The error and the FSC of one map against another.
void run_compare(const std::vector<std::string>& arguments, std::ostream& out);

}  // namespace recfourier::tools
