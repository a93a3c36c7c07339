#pragma once

// What the audit holds images against: docs/audit.md.

#include <array>
#include <optional>
#include <vector>

#include "recfourier/analysis/fsc.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::analysis {

/// Finer shells tell next to nothing of a particle's scale.
inline constexpr int kLargestReferenceBox = 256;

/// Two half maps, masked and filtered by their FSC. They keep their width and grey scale, in as few voxels as will do.
struct Reference {
  std::array<Volume, 2> halves{};
  std::vector<double> fsc{};  ///< Of the masked halves, up to the last shell that is kept.
};

/// Nothing if their FSC is not above one half for some shells. `last_shell` and `copies` are as in FscCurve.
std::optional<Reference> make_reference(const Volume& half1, const Volume& half2, int threads,
                                        int last_shell = kEveryShell, int copies = 1);

}  // namespace recfourier::analysis
