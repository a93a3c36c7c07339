#pragma once

// Signs that two maps from another program are not the raw halves that an FSC needs.

#include <optional>
#include <span>

#include "analysis/spectrum.hpp"

namespace recfourier::analysis {

/// The last shell before their noise falls as only a low-pass filter makes it fall.
std::optional<int> low_pass_shell(std::span<const CrossPower> shells, int box);

/// Whether up to `last_shell` one map holds all that it shares with the other, noise included, as the full map does
/// with a half.
bool one_holds_the_other(std::span<const CrossPower> shells, int last_shell);

/// Where the halves have no noise, because a mask has flattened them.
struct FlatShares {
  double of_sphere = 0;  ///< Of the box's inscribed sphere.
  double of_mask = 0;    ///< Of the weight of `mask`. Without one, as `of_sphere`.
};
FlatShares flat_shares(const Volume& half1, const Volume& half2, const Volume& mask);

}  // namespace recfourier::analysis
