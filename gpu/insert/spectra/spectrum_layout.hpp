#pragma once

#include <cstddef>

#include "recfourier/core/slices.hpp"

namespace recfourier::gpu {

/// How far the gathers of a set of slices reach.
struct Footprint {
  int taps = 1;
  float spread_samples = 0.5F;  ///< The blob's radius, where the samples are closest.
  float most_curvature = 0;
  /// Gently bent slices are gathered like flat ones that are this much thicker. 0 for flat and strongly bent ones.
  float bend_margin_voxels = 0;
  float drift_samples =
      0;  ///< How far a voxel that a slice touches can be from its column's crossing, seen from above.
};

Footprint footprint_of(const Plan& plan, const SliceSet& set);

/// How one spectrum lies in device memory: rows of py, each of px from -left. Around the kept samples is an apron,
/// Hermitian on the left and zero elsewhere, wide enough that a gather needs no bounds test.
struct SpectrumLayout {
  int left;             ///< px starts at -left.
  int extent;           ///< px and |py| end here.
  int pitch;            ///< Samples from one row to the next.
  int written_sq;       ///< Samples with a larger |p|² are never read, so they are not written.
  float rim_sq;         ///< No kept sample touches a column that crosses the slice at a larger |p|².
  float touch_samples;  ///< How far from that crossing a sample that touches the column can be.
  std::size_t origin;   ///< The index of p = 0.
  std::size_t samples;
};

SpectrumLayout spectrum_layout(const Frame& frame, const Footprint& footprint);

}  // namespace recfourier::gpu
