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
  // The error is relative, because a voxel that only tails reach divides one small sum by another.
  // The floor is for orders above 0, which fall to zero.
  constexpr double kTolerance = 1e-4;
  constexpr int kPoints = 200;
  const double floor = 1e-4 * blob.value(0);
  std::vector<double> s(kPoints);
  std::vector<double> b(kPoints);
  for (int i = 0; i < kPoints; ++i) {
    s[i] = blob.support_sq() * (1 - std::cos(pi * (i + 0.5) / kPoints)) / 2;
    b[i] = blob.value(blob.support_sq() - s[i]);
  }
  std::vector<double> target(kPoints);
  std::vector<std::vector<double>> columns{std::vector<double>(kPoints)};
  for (int i = 0; i < kPoints; ++i) {
    columns[0][i] = 1 / (b[i] + floor);
    target[i] = b[i] * columns[0][i];
  }
  for (int degree = 1; degree <= BlobPolynomial::kMaxDegree; ++degree) {
    columns.push_back(columns.back());
    for (int i = 0; i < kPoints; ++i) columns.back()[i] *= s[i];
    BlobPolynomial fit{.degree = degree, .support_sq = static_cast<float>(blob.support_sq())};
    std::ranges::copy(least_squares(columns, target), fit.coefficients.begin());
    bool close = true;
    for (int i = 0; i < kPoints; ++i) {
      const double error = horner<float>(fit.coefficients, static_cast<float>(s[i])) - b[i];
      close = close && std::abs(error) <= kTolerance * (b[i] + floor);
    }
    if (close) return fit;
  }
  return std::nullopt;
}

std::vector<float> blob_table(const Blob& blob, int intervals) {
  std::vector<float> table(intervals + 2);
  for (int i = 0; i < intervals + 2; ++i) {
    table[i] = static_cast<float>(blob.value(blob.support_sq() * std::min(1.0 * i / intervals, 1 - 1e-12)));
  }
  return table;
}

}  // namespace recfourier
