#pragma once

#include <array>
#include <numbers>

namespace recfourier {

using Vector3 = std::array<double, 3>;
using Matrix3 = std::array<Vector3, 3>;  ///< Rows.

inline constexpr Matrix3 kIdentity3{{{1, 0, 0}, {0, 1, 0}, {0, 0, 1}}};

/// The ZYZ angles of Xmipp and RELION.
struct EulerAngles {
  float rot_deg = 0;
  float tilt_deg = 0;
  float psi_deg = 0;
  bool operator==(const EulerAngles&) const = default;
};

constexpr double radians(double angle_deg) { return angle_deg * (std::numbers::pi / 180); }
constexpr double degrees(double angle_rad) { return angle_rad * (180 / std::numbers::pi); }
constexpr double dot(const Vector3& a, const Vector3& b) { return a[0] * b[0] + a[1] * b[1] + a[2] * b[2]; }

Vector3 multiply(const Matrix3& a, const Vector3& v);
Matrix3 multiply(const Matrix3& a, const Matrix3& b);
Matrix3 transpose(const Matrix3& a);
double determinant(const Matrix3& a);

/// Turns points anticlockwise about `axis`, which need not have unit length (Rodrigues' formula).
Matrix3 rotation_about(const Vector3& axis, double angle_rad);

/// A = Z(psi) Y(tilt) Z(rot): the volume's point r projects to the first two components of A r.
Matrix3 euler_matrix(const EulerAngles& angles);
/// The inverse of euler_matrix, for a proper rotation.
EulerAngles euler_angles(const Matrix3& a);

}  // namespace recfourier
