#pragma once

// The automatic mask.

#include <cstddef>
#include <span>

#include "analysis/spectrum.hpp"

namespace recfourier::analysis {

/// From the halves' spectra and their unmasked FSC. Its box is 0 if no density stands out of the noise.
Volume automatic_mask(Transform& transform, const Spectrum& half1, const Spectrum& half2,
                      std::span<const double> unmasked, double voxel_angstrom, bool helix);

/// What automatic_mask() takes beside its result.
std::size_t automatic_mask_bytes(int box, double voxel_angstrom);

struct MaskShares {
  double above_half = 0;
  /// (Σm²)² / (box³ Σm⁴): by this the mask lowers the number of independent Fourier coefficients.
  double independent = 1;
};
MaskShares mask_shares(const Volume& mask, int threads);

}  // namespace recfourier::analysis
