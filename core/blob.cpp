#include "recfourier/core/blob.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <span>

namespace recfourier {
namespace {

using std::numbers::pi;

// Iν(z) / z^ν is proportional to Σ (z²)ᵏ / (4ᵏ k! (ν + 1)ₖ). As a series in z² it also covers imaginary z,
// where I becomes J, and it is many times quicker than a library's Bessel function.
std::vector<double> bessel_series(double nu, double largest_z) {
  std::vector<double> series{1};
  double term = 1;
  double sum = 1;
  for (int k = 1; term > 1e-17 * sum; ++k) {
    const double ratio = 1 / (4 * k * (nu + k));
    series.push_back(series.back() * ratio);
    term *= ratio * largest_z * largest_z;
    sum += term;
  }
  return series;
}

template <class Real>
Real horner(std::span<const Real> coefficients, Real x) {
  Real sum = 0;
  for (std::size_t i = coefficients.size(); i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// The first zeros of J(n + 3/2), for orders n from 0 to 4.
constexpr std::array kFirstZeros{4.493409457909, 5.763459196895, 6.987932000501, 8.182561452571, 9.355812111043};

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

  /// The coefficients of the powers of s.
  std::vector<double> fit(int degree) const {
    std::vector<double> target(kPoints);
    std::vector columns(degree + 1, std::vector<double>(kPoints));
    for (int i = 0; i < kPoints; ++i) {
      columns[0][i] = 1 / (b_[i] + floor_);
      target[i] = b_[i] * columns[0][i];
      for (int power = 1; power <= degree; ++power) columns[power][i] = columns[power - 1][i] * s_[i];
    }
    return least_squares(std::move(columns), std::move(target));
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

Blob::Blob(const BlobShape& shape)
    : shape_(shape),
      support_sq_(shape.radius_voxels * shape.radius_voxels * (1 - 1e-4)),
      value_series_(bessel_series(shape.order, shape.alpha)),
      transform_series_(bessel_series(shape.order + 1.5, std::max(shape.alpha, kFirstZeros.back()))) {
  const double at_origin = horner<double>(transform_series_, shape.alpha * shape.alpha);
  const double integral = std::pow(shape.radius_voxels, 3) * std::pow(pi, 1.5) * std::tgamma(shape.order + 1) /
                          std::tgamma(shape.order + 2.5) * at_origin;
  for (double& coefficient : value_series_) coefficient /= integral;
  for (double& coefficient : transform_series_) coefficient /= at_origin;
}

double Blob::value(double distance_sq) const {
  if (distance_sq >= support_sq_) return 0;
  const double t_sq = 1 - distance_sq / (shape_.radius_voxels * shape_.radius_voxels);
  double b = horner<double>(value_series_, shape_.alpha * shape_.alpha * t_sq);
  for (int i = 0; i < shape_.order; ++i) b *= t_sq;
  return b;
}

double Blob::transform(double fraction_sq) const {
  const double scale = 2 * pi * shape_.radius_voxels;
  return horner<double>(transform_series_, shape_.alpha * shape_.alpha - scale * scale * fraction_sq);
}

double Blob::first_zero_sq() const {
  const double zero = kFirstZeros.at(shape_.order);
  const double scale = 2 * pi * shape_.radius_voxels;
  return (shape_.alpha * shape_.alpha + zero * zero) / (scale * scale);
}

std::optional<BlobPolynomial> fit_polynomial(const Blob& blob) {
  const FitPoints points(blob);
  for (int degree = 1; degree <= BlobPolynomial::kMaxDegree; ++degree) {
    BlobPolynomial fit{.degree = degree, .support_sq = static_cast<float>(blob.support_sq())};
    std::ranges::copy(points.fit(degree), fit.coefficients.begin());
    if (points.agree([&](double s) { return horner<float>(fit.coefficients, static_cast<float>(s)); })) return fit;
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

std::vector<float> blob_table(const Blob& blob, int intervals) {
  std::vector<float> table(intervals + 2);
  for (int i = 0; i < intervals + 2; ++i) {
    table[i] = static_cast<float>(blob.value(blob.support_sq() * std::min(1.0 * i / intervals, 1 - 1e-12)));
  }
  return table;
}

}  // namespace recfourier
