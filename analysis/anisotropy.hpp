#pragma once

// How evenly the directions are resolved (conical FSCs) and sampled (SCF*).

#include <cstddef>
#include <span>
#include <vector>

#include "analysis/spectrum.hpp"
#include "recfourier/analysis/validation.hpp"

namespace recfourier::analysis {

struct ConicalFsc {
  std::vector<Cone> cones;
  double cfar = 0;
  /// How far the worst cone falls behind the whole shells, by a lower FSC or by more noise, in the standard deviations
  /// of an isotropic map.
  double significance = 0;
};

/// `shells` are the whole shells' sums for the same spectra, up to the last with data.
/// `independent_share` is that of MaskShares.
ConicalFsc conical_fsc(const Spectrum& a, const Spectrum& b, std::span<const CrossPower> shells,
                       double independent_share, int threads);
std::size_t conical_fsc_bytes(int box, int threads);

/// The Fourier radius, in voxels, at which SCF* is quoted.
inline constexpr double kScfRadius = 50;

struct Sampling {
  double radius_voxels = 0;
  double scf = 0;
  double scf_if_even = 0;  ///< What as many views give when they are drawn evenly.
  std::size_t views = 0;   ///< Without their symmetry copies.
};

/// The sampling compensation factor (Baldwin and Lyumkis, 2020), for at least one view.
Sampling sampling_compensation(const Views& views, double radius_voxels, int threads);
/// Few views leave most voxels at kScfRadius empty, however even they are. At this radius each is met by about ten.
double telling_radius(const Views& views);

}  // namespace recfourier::analysis
