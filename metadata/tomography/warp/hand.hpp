#pragma once

// Warp's rlnTomoHand is mostly not the hand that it used, so the hand is taken from its images.

#include <vector>

#include "metadata/tomography/particles.hpp"

namespace recfourier::metadata::tomography {

/// Gives each series of Warp's the hand that a sample of its particles' 2-D stacks shows, or else that of Warp's rule.
/// For use while the set has a sound row for each particle. The result does not depend on the rows' order.
void measure_warp_hands(SetBuilder& builder, Tomograms& tomograms, const std::vector<Site>& sites);

}  // namespace recfourier::metadata::tomography
