#pragma once

// Whether the particles have the symmetry that is about to be imposed on them. docs/method.md gives the score.

#include <optional>
#include <span>
#include <string>

#include "recfourier/core/backend.hpp"

namespace recfourier {

struct SymmetryCheck {
  double score = 0;  ///< Near 1 for strong data with this symmetry, and near 0 for noise.
  double standard_error = 0;
  std::string doubt;  ///< What speaks against the symmetry, and what fits. Empty if nothing does.
};

/// Judges the total of some pairs of sums, before any finish. Nothing if the plan has no point group, if its copies
/// are not pending, or if the box is too small to tell.
std::optional<SymmetryCheck> check_symmetry(const Plan& plan, Finisher& holder, std::span<const int> sums, int threads);

}  // namespace recfourier
