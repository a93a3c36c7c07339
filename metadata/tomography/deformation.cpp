#include "metadata/tomography/deformation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "metadata/reading/source.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata::tomography {

Deformation::Deformation(std::string_view type, int grid_x, int grid_y) : grid_{grid_x, grid_y} {
  if (type == "linear") return;
  if (type != "spline" && type != "Fourier") {
    throw Error(fmt::format("rlnTomoDeformationType is {}, and must be linear, spline or Fourier", quote(type)));
  }
  type_ = type == "spline" ? Type::spline : Type::fourier;
  constexpr int kMostNodes = 1000;
  const int least = type_ == Type::spline ? 2 : 1;
  if (std::min(grid_x, grid_y) < least || std::max(grid_x, grid_y) > kMostNodes) {
    throw Error(fmt::format("its deformation's grid is {} x {}, and each side must be from {} to {}", grid_x, grid_y,
                            least, kMostNodes));
  }
  for (int n = 0; type_ == Type::fourier && n < grid_y; ++n) {
    const bool rising = n < grid_y / 2;
    for (int i = rising && n > 0 ? 0 : 1; i <= grid_x / 2; ++i) {
      waves_.push_back({1.0 * i, 1.0 * (rising ? n : n - grid_y)});
    }
  }
}

std::size_t Deformation::coefficient_count() const {
  if (type_ == Type::linear) return 3;
  return type_ == Type::spline ? std::size_t{8} * grid_[0] * grid_[1] : 4 * waves_.size();
}

Vector2 Deformation::move_px(const Vector2& at_px, const Vector2& image_px,
                             std::span<const double> coefficients) const {
  if (type_ == Type::linear) {
    const double u = at_px[0] - image_px[0] / 2;
    const double v = at_px[1] - image_px[1] / 2;
    return {coefficients[0] * u, coefficients[1] * u + coefficients[2] * v};
  }
  const Vector2 fraction{at_px[0] / image_px[0], at_px[1] / image_px[1]};
  return type_ == Type::spline ? spline_px(fraction, coefficients) : fourier_px(fraction, coefficients);
}

// Bicubic Hermite interpolation. The coefficients are [x or y][row][column][value, ∂x, ∂y, ∂xy], with slopes per cell.
Vector2 Deformation::spline_px(const Vector2& fraction, std::span<const double> coefficients) const {
  std::array<int, 2> cell{};
  std::array<Vector2, 2> of_value{};  // [axis][node]
  std::array<Vector2, 2> of_slope{};
  for (int axis = 0; axis < 2; ++axis) {
    const double at = std::clamp(fraction[axis], 0.0, 1.0) * (grid_[axis] - 1);
    cell[axis] = std::min(static_cast<int>(at), grid_[axis] - 2);
    const double t = at - cell[axis];
    of_value[axis] = {1 - t * t * (3 - 2 * t), t * t * (3 - 2 * t)};
    of_slope[axis] = {t * (1 - t) * (1 - t), t * t * (t - 1)};
  }
  Vector2 move{};
  for (std::size_t axis = 0; axis < 2; ++axis) {
    for (int j = 0; j < 2; ++j) {
      for (int i = 0; i < 2; ++i) {
        const auto node = coefficients.subspan(4 * ((axis * grid_[1] + cell[1] + j) * grid_[0] + cell[0] + i), 4);
        move[axis] += (node[0] * of_value[0][i] + node[1] * of_slope[0][i]) * of_value[1][j] +
                      (node[2] * of_value[0][i] + node[3] * of_slope[0][i]) * of_slope[1][j];
      }
    }
  }
  return move;
}

// The coefficients are [x or y][wave][cosine, sine].
Vector2 Deformation::fourier_px(const Vector2& fraction, std::span<const double> coefficients) const {
  Vector2 move{};
  for (std::size_t wave = 0; wave < waves_.size(); ++wave) {
    const double angle_rad = std::numbers::pi * (waves_[wave][0] * fraction[0] + waves_[wave][1] * fraction[1]);
    for (std::size_t axis = 0; axis < 2; ++axis) {
      const std::size_t at = 2 * (axis * waves_.size() + wave);
      move[axis] += coefficients[at] * std::cos(angle_rad) + coefficients[at + 1] * std::sin(angle_rad);
    }
  }
  return move;
}

}  // namespace recfourier::metadata::tomography
