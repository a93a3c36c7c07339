#include "recfourier/core/fsc.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <limits>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/grid.hpp"

namespace recfourier {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_same_box(const Volume& a, const Volume& b) {
  if (a.box != b.box) throw Error(fmt::format("maps of box {} and {} cannot be compared", a.box, b.box));
  if (a.box < 1) throw Error("empty maps cannot be compared");
}

/// The kx >= 0 half of a volume's transform. Threads share whole planes, then whole sheets of equal ky,
/// and each runs the same serial plan, so the bits do not depend on their number.
class HalfSpectrum {
 public:
  HalfSpectrum(const Volume& volume, int threads)
      : box_(volume.box),
        row_stride_((box_ / 2 + kAlignment) / kAlignment * kAlignment),
        values_(plane_stride() * box_) {
    const auto n = static_cast<std::ptrdiff_t>(box_);
    const auto stride = static_cast<std::ptrdiff_t>(plane_stride());
    const FloatFftPlan plane_plan = make_fft_plan([&] {
      const std::array<fftwf_iodim64, 2> axes{{{n, 2 * row_stride_, row_stride_}, {n, 1, 1}}};
      return fftwf_plan_guru64_dft_r2c(2, axes.data(), 0, nullptr, as_real(row(0, 0)), as_fftw(row(0, 0)),
                                       FFTW_ESTIMATE);
    });
    const FloatFftPlan sheet_plan = make_fft_plan([&] {
      const fftwf_iodim64 along_z{n, stride, stride};
      const fftwf_iodim64 along_x{n / 2 + 1, 1, 1};
      return fftwf_plan_guru64_dft(1, &along_z, 1, &along_x, as_fftw(row(0, 0)), as_fftw(row(0, 0)), FFTW_FORWARD,
                                   FFTW_ESTIMATE);
    });
#pragma omp parallel num_threads(threads)
    {
#pragma omp for
      for (int z = 0; z < box_; ++z) {
        for (int y = 0; y < box_; ++y) std::copy_n(&volume.voxels[(z * n + y) * n], n, as_real(row(y, z)));
        fftwf_execute_dft_r2c(plane_plan.get(), as_real(row(0, z)), as_fftw(row(0, z)));
      }
#pragma omp for
      for (int y = 0; y < box_; ++y) fftwf_execute_dft(sheet_plan.get(), as_fftw(row(y, 0)), as_fftw(row(y, 0)));
    }
  }

  std::complex<float>* row(int y, int z) { return values_.data() + z * plane_stride() + y * row_stride_; }

 private:
  /// A plan may only run on arrays that are aligned like the one it was made for.
  static constexpr int kAlignment = 8;

  static float* as_real(std::complex<float>* values) { return reinterpret_cast<float*>(values); }
  static fftwf_complex* as_fftw(std::complex<float>* values) { return reinterpret_cast<fftwf_complex*>(values); }
  /// The extra cache line keeps a column's voxels out of one cache set when the box is a power of two.
  std::size_t plane_stride() const { return row_stride_ * box_ + kAlignment; }

  int box_;
  std::ptrdiff_t row_stride_;
  HostArray<std::complex<float>> values_;
};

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

FscCurve fourier_shell_correlation(const Volume& a, const Volume& b, int threads) {
  check_same_box(a, b);
  HalfSpectrum spectrum_a(a, threads);
  HalfSpectrum spectrum_b(b, threads);
  const Grid grid{a.box};
  const int shells = a.box / 2 + 1;
  std::vector<int> shell_of(shells * (shells - 1) + 1);  // By |k|², up to the last that rounds to box / 2.
  for (std::size_t k_sq = 0; k_sq < shell_of.size(); ++k_sq) shell_of[k_sq] = static_cast<int>(std::sqrt(k_sq) + 0.5);

  struct Sums {
    double cross = 0, power_a = 0, power_b = 0;
  };
  std::vector<Sums> planes(static_cast<std::size_t>(a.box) * shells);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int z = 0; z < a.box; ++z) {
    for (int y = 0; y < a.box; ++y) {
      const int yz_sq = grid.unwrap(z) * grid.unwrap(z) + grid.unwrap(y) * grid.unwrap(y);
      const std::complex<float>* row_a = spectrum_a.row(y, z);
      const std::complex<float>* row_b = spectrum_b.row(y, z);
      for (int x = 0; yz_sq + x * x < static_cast<int>(shell_of.size()); ++x) {
        const double copies = x == 0 || 2 * x == a.box ? 1 : 2;  // The other half of the spectrum.
        const std::complex<double> u = row_a[x];
        const std::complex<double> v = row_b[x];
        Sums& sums = planes[static_cast<std::size_t>(z) * shells + shell_of[yz_sq + x * x]];
        sums.cross += copies * (u.real() * v.real() + u.imag() * v.imag());
        sums.power_a += copies * (u.real() * u.real() + u.imag() * u.imag());
        sums.power_b += copies * (v.real() * v.real() + v.imag() * v.imag());
      }
    }
  }

  FscCurve curve{a.box, a.voxel_angstrom, std::vector<double>(shells)};
  for (int shell = 0; shell < shells; ++shell) {
    Sums total;
    for (std::size_t i = shell; i < planes.size(); i += shells) {
      total = {total.cross + planes[i].cross, total.power_a + planes[i].power_a, total.power_b + planes[i].power_b};
    }
    curve.correlation[shell] = std::clamp(ratio(total.cross, std::sqrt(total.power_a * total.power_b)), -1.0, 1.0);
  }
  return curve;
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
