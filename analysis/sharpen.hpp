#pragma once

#include <vector>

#include "analysis/spectrum.hpp"
#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// Factors for the spectrum of the halves' mean, by |k|². They are 0 beyond their ends.
struct Sharpening {
  std::vector<float> global;  ///< For the sharpened map.
  /// For the local filter: the MTF and the B factor alone, and the latter grows no further beyond the resolution.
  std::vector<float> unweighted;
};

/// From the corrected FSC in `findings`, to which it adds the Guinier plot, the B factor and any remark.
Sharpening plan_sharpening(const Spectrum& mean, const ValidationSettings& settings, Findings& findings);

}  // namespace recfourier::analysis
