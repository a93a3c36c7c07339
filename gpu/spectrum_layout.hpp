#pragma once

#include <cmath>
#include <cstddef>

#include "recfourier/core/plan.hpp"

namespace recfourier::gpu {

/// How one spectrum lies in device memory: rows of py, each of px from -left. Around the kept samples is an apron,
/// Hermitian on the left and zero elsewhere, wide enough that a gather needs no bounds test.
/// Values and weights are separate arrays of this one layout.
struct SpectrumLayout {
  int left;            ///< px starts at -left.
  int extent;          ///< px and |py| end here.
  int pitch;           ///< Samples from one row to the next.
  int written_sq;      ///< Samples with a larger |p|² are never read, so they are not written.
  float rim_sq;        ///< No kept sample touches a voxel that lies over a larger |p|².
  std::size_t origin;  ///< The index of p = 0.
  std::size_t samples;
};

SpectrumLayout spectrum_layout(const Frame& frame, int taps);

}  // namespace recfourier::gpu
