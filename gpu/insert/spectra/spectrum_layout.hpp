#pragma once

#include <cstddef>

#include "recfourier/core/samples.hpp"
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
///
/// On the checkerboard, the samples with an even px + py come first, with two rows of py folded into one, and then the
/// odd ones likewise. So the zeros beyond the handover take no room in the caches.
struct SpectrumLayout {
  int left;            ///< px starts at -left.
  int extent;          ///< px and |py| end here.
  int pitch;           ///< Samples from one row to the next.
  int written_sq;      ///< Samples with a larger |p|² are never read, so they are not written.
  float rim_sq;        ///< No kept sample touches a column that crosses the slice at a larger |p|².
  std::size_t origin;  ///< The index of p = 0.
  std::size_t samples;

  int odd_offset;      ///< From the even samples to the odd ones, or 0 without the checkerboard.
  int odd_extent;      ///< As `extent`,
  int odd_written_sq;  ///< `written_sq`
  float odd_rim_sq;    ///< and `rim_sq`, for the odd ones.
};

/// From p = 0.
RECFOURIER_SHARED int sample_index(int px, int py, int pitch, int odd_offset) {
  if (odd_offset == 0) return py * pitch + px;
  return (py >> 1) * pitch + px + (is_odd(px, py) ? odd_offset : 0);
}

/// `checkerboard` does not change the size.
SpectrumLayout spectrum_layout(const Frame& frame, const Footprint& footprint, const Handover* checkerboard = nullptr);

}  // namespace recfourier::gpu
