#include "recfourier/analysis/fsc.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>

#include "analysis/spectrum.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_same_box(const Volume& a, const Volume& b) {
  if (a.box != b.box) throw Error(fmt::format("maps of box {} and {} cannot be compared", a.box, b.box));
  if (a.box < 1) throw Error("empty maps cannot be compared");
}

double ratio(double dividend, double divisor) {
  if (divisor != 0) return dividend / divisor;
  return dividend == 0 ? 0 : kInfinity;
}

/// Adds up `terms(map value, reference value)` over the inscribed sphere, in a fixed order.
template <std::size_t kCount, class Terms>
std::array<double, kCount> sum_in_sphere(const Volume& map, const Volume& reference, int threads, Terms terms) {
  const int centre = map.box / 2;
  const int radius_sq = (centre - 1) * (centre - 1);
  std::vector<std::array<double, kCount>> planes(map.box);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int z = 0; z < map.box; ++z) {
    std::array<double, kCount> sums{};
    for (int y = 0; y < map.box; ++y) {
      const int room_sq = radius_sq - (z - centre) * (z - centre) - (y - centre) * (y - centre);
      if (room_sq < 0) continue;
      const int reach = std::min(static_cast<int>(std::sqrt(room_sq)), centre);
      for (int x = centre - reach; x <= centre + reach; ++x) {
        const std::array<double, kCount> values = terms(map.at(x, y, z), reference.at(x, y, z));
        for (std::size_t i = 0; i < kCount; ++i) sums[i] += values[i];
      }
    }
    planes[z] = sums;
  }
  std::array<double, kCount> total{};
  for (const auto& sums : planes) {
    for (std::size_t i = 0; i < kCount; ++i) total[i] += sums[i];
  }
  return total;
}

}  // namespace

FscCurve fourier_shell_correlation(const Volume& a, const Volume& b, int threads, Faces faces) {
  check_same_box(a, b);
  analysis::Transform transform(a.box, threads);
  analysis::Spectrum spectrum_a(a.box);
  analysis::Spectrum spectrum_b(a.box);
  transform.forward(a, spectrum_a, faces);
  transform.forward(b, spectrum_b, faces);
  return {a.box, a.voxel_angstrom, fsc_of(spectrum_a, spectrum_b, threads)};
}

bool faces_cut_density(const Volume& half1, const Volume& half2) {
  // The covariance of the halves is the power of their signal.
  struct Sums {
    double count = 0, first = 0, second = 0, product = 0;
    double covariance() const { return product / count - first * second / (count * count); }
  };
  std::array<Sums, 2> sums{};  // Inside, and on the faces.
  const auto is_end = [&](int i) { return i == 0 || i == half1.box - 1; };
  for (int z = 0; z < half1.box; ++z) {
    for (int y = 0; y < half1.box; ++y) {
      for (int x = 0; x < half1.box; ++x) {
        Sums& own = sums[is_end(x) || is_end(y) || is_end(z) ? 1 : 0];
        const double a = half1.at(x, y, z);
        const double b = half2.at(x, y, z);
        own = {own.count + 1, own.first + a, own.second + b, own.product + a * b};
      }
    }
  }
  return sums[1].covariance() > 0.02 * std::abs(sums[0].covariance());
}

int last_shell_above(std::span<const double> correlation, double threshold) {
  int shell = 0;
  while (shell + 1 < std::ssize(correlation) && correlation[shell + 1] >= threshold) ++shell;
  return shell;
}

bool shares_signal(const FscCurve& unmasked) {
  // The FSC of noise has a deviation of about 1 / √(2n). No pair of 2,000 noise maps came this high.
  constexpr double kLeastScore = 5;
  const std::vector<double> sizes = analysis::shell_sizes(unmasked.box);
  for (int shell = last_shell_above(unmasked.correlation); shell > 0; --shell) {
    if (unmasked.correlation[shell] * std::sqrt(sizes.at(shell)) > kLeastScore) return true;
  }
  return false;
}

Resolution half_map_resolution(const FscCurve& unmasked) {
  return shares_signal(unmasked) ? resolution_at(unmasked) : Resolution{kInfinity, true};
}

Resolution resolution_at(const FscCurve& curve, double threshold) {
  const std::vector<double>& values = curve.correlation;
  if (values.size() < 2 || !(values[1] >= threshold)) return {kInfinity, true};
  for (std::size_t shell = 2; shell < values.size(); ++shell) {
    if (values[shell] >= threshold) continue;
    const double beyond = (values[shell - 1] - threshold) / (values[shell - 1] - values[shell]);
    return {1 / curve.frequency_per_angstrom(static_cast<double>(shell - 1) + beyond), true};
  }
  return {1 / curve.frequency_per_angstrom(static_cast<double>(values.size() - 1)), false};
}

std::string to_string(const Resolution& resolution) {
  if (!std::isfinite(resolution.angstrom)) return "none (the maps do not correlate)";
  return fmt::format("{:.2f} Å{}", resolution.angstrom, resolution.crossed ? "" : " (the sampling limit)");
}

MapError map_error(const Volume& map, const Volume& reference, int threads) {
  check_same_box(map, reference);
  const auto [count, sum_map, sum_reference, reference_sq, difference_sq] =
      sum_in_sphere<5>(map, reference, threads, [](double m, double r) {
        return std::array{1.0, m, r, r * r, (m - r) * (m - r)};
      });
  const double mean_map = sum_map / count;
  const double mean_reference = sum_reference / count;
  const auto [covariance, variance] = sum_in_sphere<2>(map, reference, threads, [=](double m, double r) {
    return std::array{(m - mean_map) * (r - mean_reference), (r - mean_reference) * (r - mean_reference)};
  });
  const double scale = variance > 0 ? covariance / variance : 1;
  const double offset = mean_map - scale * mean_reference;
  const auto [residual_sq] = sum_in_sphere<1>(map, reference, threads, [=](double m, double r) {
    return std::array{(m - offset - scale * r) * (m - offset - scale * r)};
  });
  // A flat map fits any reference with scale 0 and no residual, which must not read as a perfect match.
  const double fitted = scale == 0 ? kInfinity : std::sqrt(ratio(residual_sq, scale * scale * reference_sq));
  return {std::sqrt(ratio(difference_sq, reference_sq)), scale, offset, fitted};
}

}  // namespace recfourier
