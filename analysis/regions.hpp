#pragma once

// Connected regions of voxels, held as runs along x, so that joining them needs no pass through the volume.

#include <vector>

namespace recfourier::analysis {

struct Run {
  int y;
  int first;
  int end;
  bool is_marked;
};
/// By plane, and there by rising y and x.
using Runs = std::vector<std::vector<Run>>;

/// Marks every run of each face-connected region that holds a marked one. Returns whether there is any.
bool spread_marks(Runs& planes);

}  // namespace recfourier::analysis
