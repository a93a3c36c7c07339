#pragma once

#include <array>
#include <cstddef>
#include <span>
#include <string_view>
#include <vector>

namespace recfourier::metadata::tomography {

using Vector2 = std::array<double, 2>;

/// One of RELION's models of how a tilt image is warped. Each tilt has its own coefficients.
class Deformation {
 public:
  /// Throws Error for an unknown type, or a grid that the type cannot have.
  Deformation(std::string_view type, int grid_x, int grid_y);

  std::size_t coefficient_count() const;
  /// How far the point at `at_px` has moved, in pixels.
  Vector2 move_px(const Vector2& at_px, const Vector2& image_px, std::span<const double> coefficients) const;

 private:
  enum class Type { linear, spline, fourier };

  Vector2 spline_px(const Vector2& fraction, std::span<const double> coefficients) const;
  Vector2 fourier_px(const Vector2& fraction, std::span<const double> coefficients) const;

  Type type_ = Type::linear;
  std::array<int, 2> grid_;
  std::vector<Vector2> waves_;  ///< Fourier: half-periods over the image, along x and y.
};

}  // namespace recfourier::metadata::tomography
