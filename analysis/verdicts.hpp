#pragma once

// The warnings and notices of a validation. docs/validation.md gives their rules.

#include <optional>
#include <span>

#include "analysis/anisotropy.hpp"
#include "analysis/mask.hpp"
#include "analysis/treatment.hpp"
#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// What the findings' curves say of the mask.
void judge_mask(Findings& findings, const MaskShares& shares, bool automatic);

/// What was seen in another program's halves, besides their curves.
struct Treatment {
  bool is_filtered = false;  ///< The curves then end at the filter.
  bool one_holds_the_other = false;
  FlatShares flat{};
};
/// Returns false, after a warning, if the findings' resolution says nothing of the specimen.
bool judge_treatment(Findings& findings, const Treatment& treatment, const Allowed& allowed);

void judge_directions(Findings& findings, const std::optional<ConicalFsc>& conical,
                      const std::optional<Sampling>& sampling, bool helix, bool has_symmetry);

}  // namespace recfourier::analysis
