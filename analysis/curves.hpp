#pragma once

// Arithmetic on curves over shells.

#include <span>
#include <vector>

#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

/// The mask spreads the phases that were kept this far into the randomised shells.
inline constexpr int kSpreadShells = 2;

/// The signal's share of the power in the mean of two halves with this FSC.
inline double signal_share(double fsc) { return 2 * fsc / (1 + fsc); }

/// (M - R) / (1 - R), but M before the randomisation has taken hold (Chen and others, 2013).
std::vector<double> correct_for_mask(std::span<const double> masked, std::span<const double> randomized,
                                     int randomized_from_shell);

/// Least squares, for at least two different x.
Line fit_line(std::span<const double> x, std::span<const double> y);

}  // namespace recfourier::analysis
