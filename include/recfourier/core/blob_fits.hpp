#pragma once

// Polynomials that follow the blob, for the backends' inner loops.

#include <array>
#include <optional>

#include "recfourier/core/blob.hpp"

namespace recfourier {

/// b = Σ coefficients[i] sⁱ where s = support_sq - r² is positive, and 0 elsewhere.
struct BlobPolynomial {
  static constexpr int kMaxDegree = 12;
  int degree = 0;
  float support_sq = 0;
  std::array<float, kMaxDegree + 1> coefficients{};  ///< Zero above `degree`.
};

/// The lowest degree that follows b closely in float32, tail included. Nothing if none does.
std::optional<BlobPolynomial> fit_polynomial(const Blob& blob);

/// b = scale (t^degree + Σ coefficients[i] tⁱ) where t = at_centre - r² is above at_edge, and 0 elsewhere.
/// The shift of t removes its second highest power, so Horner's rule takes one step less than the degree.
struct MonicPolynomial {
  int degree = 0;
  float scale = 0;
  float at_centre = 0;
  float at_edge = 0;
  float coefficients[BlobPolynomial::kMaxDegree - 1] = {};
};

/// Of a degree from 2 to kMaxDegree. Nothing if it does not follow b as fit_polynomial() asks, or b is nearly flat.
std::optional<MonicPolynomial> fit_monic_polynomial(const Blob& blob, int degree);

/// In place of a MonicPolynomial's degree, it says that b = scale (((t² + c₀)² + c₁)² + c₂), with its coefficients as
/// c. That follows the usual blob in three steps, where Horner's rule takes five.
inline constexpr int kNestedSquares = -1;
inline constexpr int kSquarings = 3;

/// Nothing if it does not follow b as fit_polynomial() asks.
std::optional<MonicPolynomial> fit_nested_squares(const Blob& blob);

}  // namespace recfourier
