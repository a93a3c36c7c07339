#include "recfourier/core/blob.hpp"

#include <algorithm>
#include <array>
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

double horner(std::span<const double> coefficients, double x) {
  double sum = 0;
  for (std::size_t i = coefficients.size(); i-- > 0;) sum = sum * x + coefficients[i];
  return sum;
}

/// The first zeros of J(n + 3/2), for orders n from 0 to 4.
constexpr std::array kFirstZeros{4.493409457909, 5.763459196895, 6.987932000501, 8.182561452571, 9.355812111043};

}  // namespace

Blob::Blob(const BlobShape& shape)
    : shape_(shape),
      support_sq_(shape.radius_voxels * shape.radius_voxels * (1 - 1e-4)),
      value_series_(bessel_series(shape.order, shape.alpha)),
      transform_series_(bessel_series(shape.order + 1.5, std::max(shape.alpha, kFirstZeros.back()))) {
  const double at_origin = horner(transform_series_, shape.alpha * shape.alpha);
  const double integral = std::pow(shape.radius_voxels, 3) * std::pow(pi, 1.5) * std::tgamma(shape.order + 1) /
                          std::tgamma(shape.order + 2.5) * at_origin;
  for (double& coefficient : value_series_) coefficient /= integral;
  for (double& coefficient : transform_series_) coefficient /= at_origin;
}

double Blob::value(double distance_sq) const {
  if (distance_sq >= support_sq_) return 0;
  const double t_sq = 1 - distance_sq / (shape_.radius_voxels * shape_.radius_voxels);
  double b = horner(value_series_, shape_.alpha * shape_.alpha * t_sq);
  for (int i = 0; i < shape_.order; ++i) b *= t_sq;
  return b;
}

double Blob::transform(double fraction_sq) const {
  const double scale = 2 * pi * shape_.radius_voxels;
  return horner(transform_series_, shape_.alpha * shape_.alpha - scale * scale * fraction_sq);
}

double Blob::first_zero_sq() const {
  const double zero = kFirstZeros.at(shape_.order);
  const double scale = 2 * pi * shape_.radius_voxels;
  return (shape_.alpha * shape_.alpha + zero * zero) / (scale * scale);
}

std::vector<float> blob_table(const Blob& blob, int intervals) {
  std::vector<float> table(intervals + 2);
  for (int i = 0; i < intervals + 2; ++i) {
    table[i] = static_cast<float>(blob.value(blob.support_sq() * std::min(1.0 * i / intervals, 1 - 1e-12)));
  }
  return table;
}

}  // namespace recfourier
