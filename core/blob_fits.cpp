#include "recfourier/core/blob_fits.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <numbers>
#include <span>

namespace recfourier {
namespace {

using std::numbers::pi;

/// The least-squares solution of Σ x[j] columns[j] = target, by modified Gram-Schmidt.
std::vector<double> least_squares(std::vector<std::vector<double>> columns, std::vector<double> target) {
  const std::size_t count = columns.size();
  columns.push_back(std::move(target));
  const auto inner = [&](std::size_t a, std::size_t b) {
    double sum = 0;
    for (std::size_t i = 0; i < columns[a].size(); ++i) sum += columns[a][i] * columns[b][i];
    return sum;
  };
  std::vector<std::vector<double>> upper(count, std::vector<double>(count + 1));
  for (std::size_t a = 0; a < count; ++a) {
    const double norm_sq = inner(a, a);
    for (std::size_t b = a + 1; b <= count; ++b) {
      upper[a][b] = inner(a, b) / norm_sq;
      for (std::size_t i = 0; i < columns[a].size(); ++i) columns[b][i] -= upper[a][b] * columns[a][i];
    }
  }
  std::vector<double> x(count);
  for (std::size_t a = count; a-- > 0;) {
    x[a] = upper[a][count];
    for (std::size_t b = a + 1; b < count; ++b) x[a] -= upper[a][b] * x[b];
  }
  return x;
}

/// The blob at Chebyshev points of s = support_sq - r². Errors are relative, because a voxel that only tails reach
/// divides one small sum by another. The floor is for orders above 0, which fall to zero.
class FitPoints {
 public:
  explicit FitPoints(const Blob& blob) : floor_(1e-4 * blob.value(0)) {
    for (int i = 0; i < kPoints; ++i) {
      s_[i] = blob.support_sq() * (1 - std::cos(pi * (i + 0.5) / kPoints)) / 2;
      b_[i] = blob.value(blob.support_sq() - s_[i]);
    }
  }

  /// The best change of a model's parameters. model(s, slopes) gives its value, and its slope along each of them.
  template <class Model>
  std::vector<double> fit(int parameters, const Model& model) const {
    std::vector<double> target(kPoints);
    std::vector<double> slopes(parameters);
    std::vector columns(parameters, std::vector<double>(kPoints));
    for (int i = 0; i < kPoints; ++i) {
      const double weight = 1 / (b_[i] + floor_);
      target[i] = weight * (b_[i] - model(s_[i], slopes));
      for (int j = 0; j < parameters; ++j) columns[j][i] = weight * slopes[j];
    }
    return least_squares(std::move(columns), std::move(target));
  }

  /// The coefficients of the powers of s.
  std::vector<double> fit(int degree) const {
    return fit(degree + 1, [](double s, std::span<double> powers) {
      for (std::size_t i = 0; i < powers.size(); ++i) powers[i] = i == 0 ? 1 : powers[i - 1] * s;
      return 0.0;
    });
  }

  template <class Value>
  bool agree(const Value& value_at) const {
    constexpr double kTolerance = 1e-4;
    bool close = true;
    for (int i = 0; i < kPoints; ++i)
      close = close && std::abs(value_at(s_[i]) - b_[i]) <= kTolerance * (b_[i] + floor_);
    return close;
  }

 private:
  static constexpr int kPoints = 200;
  double floor_;
  std::array<double, kPoints> s_{};
  std::array<double, kPoints> b_{};
};

}  // namespace

std::optional<BlobPolynomial> fit_polynomial(const Blob& blob) {
  const FitPoints points(blob);
  for (int degree = 1; degree <= BlobPolynomial::kMaxDegree; ++degree) {
    BlobPolynomial fit{.degree = degree, .support_sq = static_cast<float>(blob.support_sq())};
    std::ranges::copy(points.fit(degree), fit.coefficients.begin());
    const auto value = [&](double s) {
      float b = 0;
      for (int i = degree; i >= 0; --i) b = b * static_cast<float>(s) + fit.coefficients[i];
      return b;
    };
    if (points.agree(value)) return fit;
  }
  return std::nullopt;
}

std::optional<MonicPolynomial> fit_monic_polynomial(const Blob& blob, int degree) {
  const FitPoints points(blob);
  std::vector<double> c = points.fit(degree);
  // Sums are made before they are scaled, and must not overflow.
  if (std::abs(c[degree]) < 1e-15) return std::nullopt;
  // t must keep the bits of r² that decide where the blob ends.
  const double shift = c[degree - 1] / (degree * c[degree]);
  if (std::abs(shift) > 16 * blob.support_sq()) return std::nullopt;
  for (int i = 0; i < degree; ++i) {  // From powers of s to those of t = s + shift.
    for (int j = degree - 1; j >= i; --j) c[j] -= shift * c[j + 1];
  }
  MonicPolynomial fit{degree, static_cast<float>(c[degree]), static_cast<float>(blob.support_sq() + shift),
                      static_cast<float>(shift)};
  for (int i = 0; i < degree - 1; ++i) fit.coefficients[i] = static_cast<float>(c[i] / c[degree]);
  const auto value = [&](double s) {
    const auto t = static_cast<float>(s + shift);
    float b = t;
    for (int i = degree - 2; i >= 0; --i) b = std::fma(b, t, fit.coefficients[i]);
    return fit.scale * b;
  };
  return points.agree(value) ? std::optional(fit) : std::nullopt;
}

std::optional<MonicPolynomial> fit_nested_squares(const Blob& blob) {
  // With x = s / support_sq + p₃, b ≈ p₄ ((x² + p₀)² + p₁)² + p₂. Gauss-Newton steps start near the usual blob's.
  std::vector<double> p{3, -10, -0.0026 * blob.value(0), 0.7, 0.0017 * blob.value(0)};
  const FitPoints points(blob);
  const double unit = blob.support_sq();
  constexpr int kSteps = 16;
  for (int step = 0; step < kSteps; ++step) {
    const std::vector<double> change = points.fit(5, [&](double s, std::span<double> slopes) {
      const double x = s / unit + p[3];
      const double first = x * x + p[0];
      const double second = first * first + p[1];
      slopes[1] = 2 * p[4] * second;
      slopes[0] = 2 * first * slopes[1];
      slopes[2] = 1;
      slopes[3] = 2 * x * slopes[0];
      slopes[4] = second * second;
      return p[4] * slopes[4] + p[2];
    });
    std::ranges::transform(p, change, p.begin(), std::plus{});
  }
  const double shift = p[3] * unit;
  if (!(std::abs(shift) <= 16 * unit)) return std::nullopt;
  const MonicPolynomial fit{kNestedSquares,
                            static_cast<float>(p[4] / std::pow(unit, 8)),
                            static_cast<float>(unit + shift),
                            static_cast<float>(shift),
                            {static_cast<float>(p[0] * std::pow(unit, 2)), static_cast<float>(p[1] * std::pow(unit, 4)),
                             static_cast<float>(p[2] / p[4] * std::pow(unit, 8))}};
  const auto value = [&](double s) {
    auto b = static_cast<float>(s + shift);
    for (int i = 0; i < kSquarings; ++i) b = std::fma(b, b, fit.coefficients[i]);
    return fit.scale * b;
  };
  return points.agree(value) ? std::optional(fit) : std::nullopt;
}

}  // namespace recfourier
