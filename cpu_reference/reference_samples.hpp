#pragma once

#include <complex>
#include <span>
#include <vector>

#include "recfourier/core/plan.hpp"

namespace recfourier::reference {

/// One frequency of one image, ready to be inserted.
struct Sample {
  int px = 0;
  int py = 0;
  Vector3 position_voxels{};   ///< In the image's own axes; Aᵀ takes it to the volume's.
  std::complex<double> value;  ///< y
  double weight = 0;           ///< w
};

/// "Samples" in docs/method.md: every kept frequency of the whole plane, twice with --ewald.
std::vector<Sample> image_samples(const Plan& plan, const Particle& particle, std::span<const float> pixels);

/// Where the frequency (px, py) of this particle's image lies in its plane, in voxels.
Vector3 in_plane_voxels(const Plan& plan, const Particle& particle, double px, double py);

}  // namespace recfourier::reference
