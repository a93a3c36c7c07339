#pragma once

#include "analysis/spectrum.hpp"
#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// Weights the mean of the halves by the corrected FSC in `findings`, sharpens it and cuts it off at the resolution.
/// Adds the Guinier plot, the B factor and any remark to `findings`. `mean` is that map's spectrum, and is used up.
Volume sharpen(Transform& transform, Spectrum& mean, const ValidationSettings& settings, Findings& findings);

}  // namespace recfourier::analysis
