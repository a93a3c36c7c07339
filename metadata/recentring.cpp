#include "recfourier/metadata/recentring.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"

namespace recfourier::metadata {

void Recentring::check(const Optics& optics) const {
  const double reach_angstrom = optics.box_px * optics.pixel_angstrom / 2;
  if (std::ranges::all_of(point_angstrom, [&](double part) { return std::abs(part) <= reach_angstrom; })) return;
  throw UsageError(fmt::format("--recenter {} lies outside the box: it is in angstroms from the centre, up to {:g}",
                               fmt::join(point_angstrom, " "), reach_angstrom));
}

void Recentring::apply(const Optics& optics, Particle& particle) const {
  const auto [x, y, z] = multiply(euler_matrix(particle.angles), point_angstrom);
  // An image's frequency k stands for M k / scale, so the place u appears at Mᵀ u / scale.
  const auto& m = optics.magnification;
  const double pixel_angstrom = optics.pixel_angstrom * particle.scale;
  particle.shift_x_px -= static_cast<float>((m[0] * x + m[2] * y) / pixel_angstrom);
  particle.shift_y_px -= static_cast<float>((m[1] * x + m[3] * y) / pixel_angstrom);
  if (optics.premultiplied) return;  // Such an image has had its CTF already.
  particle.ctf.defocus_u_angstrom += static_cast<float>(depth_sign * z);
  particle.ctf.defocus_v_angstrom += static_cast<float>(depth_sign * z);
}

}  // namespace recfourier::metadata
