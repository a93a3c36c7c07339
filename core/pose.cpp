#include "recfourier/core/pose.hpp"

#include <cmath>

namespace recfourier {

Vector3 multiply(const Matrix3& a, const Vector3& v) { return {dot(a[0], v), dot(a[1], v), dot(a[2], v)}; }

Matrix3 multiply(const Matrix3& a, const Matrix3& b) {
  const Matrix3 columns = transpose(b);
  return {multiply(columns, a[0]), multiply(columns, a[1]), multiply(columns, a[2])};
}

Matrix3 transpose(const Matrix3& a) {
  return {{{a[0][0], a[1][0], a[2][0]}, {a[0][1], a[1][1], a[2][1]}, {a[0][2], a[1][2], a[2][2]}}};
}

double determinant(const Matrix3& a) {
  return a[0][0] * (a[1][1] * a[2][2] - a[1][2] * a[2][1]) - a[0][1] * (a[1][0] * a[2][2] - a[1][2] * a[2][0]) +
         a[0][2] * (a[1][0] * a[2][1] - a[1][1] * a[2][0]);
}

Matrix3 rotation_about(const Vector3& axis, double angle_rad) {
  const double length = std::sqrt(dot(axis, axis));
  const double x = axis[0] / length;
  const double y = axis[1] / length;
  const double z = axis[2] / length;
  const double c = std::cos(angle_rad);
  const double s = std::sin(angle_rad);
  const double t = 1 - c;
  return {{{t * x * x + c, t * x * y - s * z, t * x * z + s * y},
           {t * x * y + s * z, t * y * y + c, t * y * z - s * x},
           {t * x * z - s * y, t * y * z + s * x, t * z * z + c}}};
}

Matrix3 euler_matrix(const EulerAngles& angles) {
  const double cr = std::cos(radians(angles.rot_deg));
  const double sr = std::sin(radians(angles.rot_deg));
  const double ct = std::cos(radians(angles.tilt_deg));
  const double st = std::sin(radians(angles.tilt_deg));
  const double cp = std::cos(radians(angles.psi_deg));
  const double sp = std::sin(radians(angles.psi_deg));
  return {{{cp * ct * cr - sp * sr, cp * ct * sr + sp * cr, -cp * st},
           {-sp * ct * cr - cp * sr, -sp * ct * sr + cp * cr, sp * st},
           {st * cr, st * sr, ct}}};
}

EulerAngles euler_angles(const Matrix3& a) {
  const double sin_tilt = std::hypot(a[2][0], a[2][1]);
  const double rot = sin_tilt > 0 ? std::atan2(a[2][1], a[2][0]) : 0;
  // psi comes from the in-plane block, so that it makes up for a poorly defined rot near the poles.
  const double sin_psi = a[0][1] * std::cos(rot) - a[0][0] * std::sin(rot);
  const double cos_psi = a[1][1] * std::cos(rot) - a[1][0] * std::sin(rot);
  return {static_cast<float>(degrees(rot)), static_cast<float>(degrees(std::atan2(sin_tilt, a[2][2]))),
          static_cast<float>(degrees(std::atan2(sin_psi, cos_psi)))};
}

}  // namespace recfourier
