#include "metadata/tomography/series.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "metadata/reading/source.hpp"

namespace recfourier::metadata::tomography {
namespace {

Vector3 cross(const Vector3& a, const Vector3& b) {
  return {a[1] * b[2] - a[2] * b[1], a[2] * b[0] - a[0] * b[2], a[0] * b[1] - a[1] * b[0]};
}

double length(const Vector3& v) { return std::sqrt(dot(v, v)); }

Vector3 unit(const Vector3& v) {
  const double size = length(v);
  return {v[0] / size, v[1] / size, v[2] / size};
}

}  // namespace

double Tilt::angle_deg() const { return degrees(std::asin(std::clamp(-unit(matrix[2])[0], -1.0, 1.0))); }

bool Series::is_from_warp() const {
  return !from_angles && std::ranges::all_of(tilts, [](const Tilt& tilt) { return tilt.offset_px == Vector2{}; });
}

std::string Series::place_of(std::size_t tilt) const {
  return fmt::format("{}, series {}, row {}", tilts_file, quote(name), tilt + 1);
}

Vector2 Series::project_px(const Tilt& tilt, const Vector3& position_px) const {
  Vector2 at{};
  for (int axis = 0; axis < 2; ++axis) {
    at[axis] = dot(tilt.matrix[axis], position_px) + tilt.offset_px[axis];
    if (from_angles) at[axis] += std::floor(tilt.image_px[axis] / 2);
  }
  if (!deformation) return at;
  const Vector2 move = deformation->move_px(at, tilt.image_px, tilt.deformation);
  return {at[0] + move[0], at[1] + move[1]};
}

double Series::depth_angstrom(const Tilt& tilt, const Vector3& position_px) const {
  double depth_px = 0;
  for (int axis = 0; axis < 3; ++axis) depth_px += tilt.matrix[2][axis] * (position_px[axis] - size_px[axis] / 2);
  return defocus_slope * optics.pixel_angstrom * depth_px;
}

void Series::view(const Tilt& tilt, const Vector3& position_px, const Matrix3& pose, Particle& particle) const {
  // An image depends on the first two rows alone. So a matrix from an alignment that mirrors the tomogram or
  // magnifies the image is still a rotation, with a scale.
  const Vector3 normal = cross(tilt.matrix[0], tilt.matrix[1]);
  const Vector3 x = unit(tilt.matrix[0]);
  const Vector3 z = unit(normal);
  particle.angles = euler_angles(multiply(Matrix3{x, cross(z, x), z}, pose));
  const double scale = 1 / std::sqrt(length(normal));
  particle.scale = std::abs(scale - 1) < 1e-4 ? 1 : static_cast<float>(scale);

  const auto defocus_angstrom = static_cast<float>(hand * depth_angstrom(tilt, position_px));
  particle.ctf = tilt.ctf;
  particle.ctf.defocus_u_angstrom += defocus_angstrom;
  particle.ctf.defocus_v_angstrom += defocus_angstrom;
  if (bfactor_per_dose > 0) {
    particle.ctf.bfactor_angstrom2 += static_cast<float>(bfactor_per_dose * tilt.dose_per_angstrom2);
  } else {
    particle.dose_per_angstrom2 = static_cast<float>(tilt.dose_per_angstrom2);
  }
}

Matrix3 tilt_matrix(double x_deg, double y_deg, double z_deg) {
  return multiply(rotation_about({0, 0, 1}, radians(z_deg)),
                  multiply(rotation_about({0, 1, 0}, radians(y_deg)), rotation_about({1, 0, 0}, radians(x_deg))));
}

double shear_of(const Matrix3& matrix) {
  const double xx = dot(matrix[0], matrix[0]);
  const double yy = dot(matrix[1], matrix[1]);
  return std::hypot(xx - yy, 2 * dot(matrix[0], matrix[1])) / (xx + yy);
}

}  // namespace recfourier::metadata::tomography
