#pragma once

// What becomes of the files that stand under a run's names before it.

#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/output/map_names.hpp"

namespace recfourier {

/// Whether the mean of given halves is not written, because -o names a map that is more than such a mean.
bool keeps_earlier_map(const Options& options, const MapNames& names);

/// Files that would pass for a run's outputs, although it neither writes nor reads them.
struct StaleFiles {
  std::vector<std::string> own;  ///< An earlier run wrote them as what their names say, so they can go.
  std::vector<std::string>
      kept;  ///< They are write-protected, or someone else's under a name that the options ask for.
};

/// It has to be called before the new files take their names. `in_use` are those, and the inputs.
StaleFiles stale_files(const Options& options, std::span<const int> classes, std::span<const std::string> in_use);

}  // namespace recfourier
