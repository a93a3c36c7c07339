#pragma once

// From a command line of relion_reconstruct, or of an External job, to a run of ours (docs/relion.md).

#include <string>

#include "plugin/pipeline/pipeline.hpp"
#include "plugin/relion/line.hpp"

namespace recfourier::relion {

/// The map's name, which the ranks of a run agree on.
std::string output_of(const Line& line);

/// Throws UsageError for an option that is refused. The request refers to `line`.
Request translate(const Line& line);

/// The page of --help.
std::string help(std::string_view program);

}  // namespace recfourier::relion
