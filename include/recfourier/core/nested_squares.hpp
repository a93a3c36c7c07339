#pragma once

// b = scale (((t² + c₀)² + c₁)² + c₂) follows the usual blob in three steps, where Horner's rule takes five.

#include <optional>

#include "recfourier/core/blob.hpp"

namespace recfourier {

/// In place of a MonicPolynomial's degree, it says that the coefficients are those c.
inline constexpr int kNestedSquares = -1;
inline constexpr int kSquarings = 3;

/// Nothing if it does not follow b as fit_polynomial() asks.
std::optional<MonicPolynomial> fit_nested_squares(const Blob& blob);

}  // namespace recfourier
