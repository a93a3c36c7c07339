#pragma once

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

/// Moves a point of the map to its centre: --recenter.
struct Recentring {
  Vector3 point_angstrom{};  ///< From the centre, along the map's axes.
  /// How the defocus changes along the viewing direction: -1 for RELION's usual curvature, and 0 without a CTF.
  int depth_sign = -1;

  /// Throws UsageError if the point lies outside the box of these images.
  void check(const Optics& optics) const;
  /// Changes the shift and the defocus.
  void apply(const Optics& optics, Particle& particle) const;
};

}  // namespace recfourier::metadata
