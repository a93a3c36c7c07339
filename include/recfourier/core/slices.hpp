#pragma once

// Particles as the plain records that the cpu and gpu backends work from. The reference backend uses none of this.

#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/core/nearest.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier {

/// One copy of a spectrum, placed in the grid. Voxel k lies over the image frequency (u·k, v·k), at height n·k.
/// With d = p - (u·k, v·k), its squared distance from sample p is
///   metric_xx dx² + metric_xy dx dy + metric_yy dy² + (n·k - curvature · (the same form in p))².
/// Spectra hold px >= 0 and an apron, so a voxel with u·k < 0 is summed as -k, and its value conjugated.
struct Slice {
  float u[3];
  float v[3];
  float n[3];  ///< A unit vector.
  float metric_xx, metric_xy, metric_yy;
  float curvature;         ///< Per voxel, with its sign. 0 without --ewald.
  float weight;            ///< Multiplies y and w.
  std::uint32_t spectrum;  ///< Index into SliceSet::spectra.
  std::uint32_t sum;
  int axis;              ///< The axis closest to n.
  NearestForms nearest;  ///< Only with --fast.
};

struct SliceSet {
  std::vector<SpectrumTerms> spectra;  ///< By rising image.
  std::vector<Slice> slices;           ///< By rising spectrum.
  /// The samples that can touch a voxel are `taps` × `taps`, from ceil(u·k - taps / 2.0). 1 with --fast.
  int taps = 1;
  /// No voxel farther than this from the origin is touched.
  float radius_voxels = 0;
};

/// More than one where the copies of a helix are inserted, since each is shifted, and for the side bands of --ewald.
int spectra_per_image(const Plan& plan);
int slices_per_image(const Plan& plan);

/// Uses one symmetry operator from each coset if the copies are inserted, and weights by the number of grid operators.
/// A particle of weight 0 gives nothing. SpectrumTerms::image is the position in `particles`, which share a batch
/// frame.
SliceSet make_slices(const Plan& plan, std::span<const Particle> particles);

/// The constants for one frame's spectra.
SampleRule sample_rule(const Plan& plan, const Frame& frame);

/// What OpticsTerms::mtf_offset points into, and the terms of every optics group.
struct OpticsTables {
  std::vector<OpticsTerms> groups;
  std::vector<float> mtf_gains;
};
OpticsTables optics_tables(const Plan& plan);

}  // namespace recfourier
