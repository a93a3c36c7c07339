#pragma once

// Particles as the plain records that the cpu and gpu projectors work from.
//
// Insertion multiplies an image's transform by a factor g, which is make_sample() of the value 1. A projection
// multiplies the slice by the conjugate of g, and for premultiplied images by the weight as well. Here the factors
// that only correct a scale, which are the MTF's and the pixel size's, are already inverted.

#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/core/slices.hpp"

namespace recfourier {

/// The frequency p of an image lies at px · along_x + py · along_y + k² · bend on the grid, with k in 1/Å.
/// With --ewald that is the side band of `terms`, and the other has -bend.
struct View {
  SpectrumTerms terms;  ///< Its value_scale includes the 1 / P² of the image's inverse transform.
  float along_x[3];
  float along_y[3];
  float bend[3];
  std::uint32_t map;
};

View make_view(const Plan& plan, const Particle& particle);
inline std::vector<View> make_views(const Plan& plan, std::span<const Particle> particles) {
  std::vector<View> views;
  views.reserve(particles.size());
  for (const Particle& particle : particles) views.push_back(make_view(plan, particle));
  return views;
}

/// Like sample_rule() with ρ = 1, for all frames of this one's box. SpectrumTerms::keeps() narrows it.
SampleRule projection_rule(const Plan& plan, const Frame& frame);
/// Like optics_tables(), with each MTF gain inverted.
OpticsTables projection_tables(const Plan& plan);

/// A map's transform is held with zeros up to this |k| along each axis. A sample that lies farther out than this less
/// one is moved there, where its three voxels are zero too.
RECFOURIER_SHARED int spectrum_extent(Grid grid) { return grid.reach() + 3; }

}  // namespace recfourier
