#include "recfourier/analysis/fsc.hpp"

#include <fmt/core.h>
#include <omp.h>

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

using Complex = std::complex<float>;

/// The kx >= 0 half of a volume's transform, in two steps: along x and y for every plane, then along z for one
/// sheet of equal ky at a time. Every thread runs the same serial plans, so the bits do not depend on their number.
class SheetTransform {
 public:
  explicit SheetTransform(int box) : box_(box), row_length_((box / 2 + kAlignment) / kAlignment * kAlignment) {
    HostArray<Complex> sheet(sheet_size());
    auto* values = reinterpret_cast<fftwf_complex*>(sheet.data());
    const fftwf_iodim along_row{box, 1, 1};
    const fftwf_iodim rows{box, 2 * row_length_, row_length_};
    const fftwf_iodim along_column{box, row_length_, row_length_};
    const fftwf_iodim columns{box / 2 + 1, 1, 1};
    rows_ = make_fft_plan(
        [&] { return fftwf_plan_guru_dft_r2c(1, &along_row, 1, &rows, &values[0][0], values, FFTW_ESTIMATE); });
    columns_ = make_fft_plan([&] {
      return fftwf_plan_guru_dft(1, &along_column, 1, &columns, values, values, FFTW_FORWARD, FFTW_ESTIMATE);
    });
  }

  int row_length() const { return row_length_; }
  std::size_t sheet_size() const { return static_cast<std::size_t>(box_) * row_length_; }

  /// Plane z of the volume to [ky][kx].
  void transform_plane(const Volume& volume, int z, Complex* plane) const {
    for (int y = 0; y < box_; ++y) {
      std::copy_n(&volume.voxels[(static_cast<std::size_t>(z) * box_ + y) * box_], box_,
                  reinterpret_cast<float*>(plane + y * row_length_));
    }
    fftwf_execute_dft_r2c(rows_.get(), reinterpret_cast<float*>(plane), reinterpret_cast<fftwf_complex*>(plane));
    transform_columns(plane);
  }

  /// Row y of all transformed planes to [kz][kx].
  void transform_sheet(const Complex* planes, int y, Complex* sheet) const {
    for (int z = 0; z < box_; ++z) {
      std::copy_n(planes + z * sheet_size() + y * row_length_, row_length_, sheet + z * row_length_);
    }
    transform_columns(sheet);
  }

 private:
  /// A plan may only run on arrays that are aligned like the one it was made for.
  static constexpr int kAlignment = 8;

  void transform_columns(Complex* sheet) const {
    fftwf_execute_dft(columns_.get(), reinterpret_cast<fftwf_complex*>(sheet), reinterpret_cast<fftwf_complex*>(sheet));
  }

  int box_;
  int row_length_;
  FloatFftPlan rows_;
  FloatFftPlan columns_;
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
  const SheetTransform fft(a.box);
  HostArray<Complex> planes_a(fft.sheet_size() * a.box);
  HostArray<Complex> planes_b(planes_a.size());
#pragma omp parallel for num_threads(threads) schedule(dynamic, 4)
  for (int z = 0; z < a.box; ++z) {
    fft.transform_plane(a, z, &planes_a[z * fft.sheet_size()]);
    fft.transform_plane(b, z, &planes_b[z * fft.sheet_size()]);
  }

  const Grid grid{a.box};
  const int shells = a.box / 2 + 1;
  std::vector<int> shell_of(shells * (shells - 1) + 1);  // By |k|², up to the last that rounds to box / 2.
  for (std::size_t k_sq = 0; k_sq < shell_of.size(); ++k_sq) {
    shell_of[k_sq] = static_cast<int>(std::lround(std::sqrt(k_sq)));
  }

  struct Sums {
    double cross = 0, power_a = 0, power_b = 0;
  };
  std::vector<Sums> sheets(static_cast<std::size_t>(a.box) * shells);
  HostArray<Complex> scratch(2 * fft.sheet_size() * threads);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int y = 0; y < a.box; ++y) {
    Complex* sheet_a = &scratch[2 * fft.sheet_size() * omp_get_thread_num()];
    Complex* sheet_b = sheet_a + fft.sheet_size();
    fft.transform_sheet(planes_a.data(), y, sheet_a);
    fft.transform_sheet(planes_b.data(), y, sheet_b);
    for (int z = 0; z < a.box; ++z) {
      const int yz_sq = grid.unwrap(z) * grid.unwrap(z) + grid.unwrap(y) * grid.unwrap(y);
      const Complex* row_a = sheet_a + z * fft.row_length();
      const Complex* row_b = sheet_b + z * fft.row_length();
      for (int x = 0; yz_sq + x * x < static_cast<int>(shell_of.size()); ++x) {
        const double copies = x == 0 || 2 * x == a.box ? 1 : 2;  // The other half of the spectrum.
        const std::complex<double> u = row_a[x];
        const std::complex<double> v = row_b[x];
        Sums& sums = sheets[static_cast<std::size_t>(y) * shells + shell_of[yz_sq + x * x]];
        sums.cross += copies * (u.real() * v.real() + u.imag() * v.imag());
        sums.power_a += copies * (u.real() * u.real() + u.imag() * u.imag());
        sums.power_b += copies * (v.real() * v.real() + v.imag() * v.imag());
      }
    }
  }

  FscCurve curve{a.box, a.voxel_angstrom, std::vector<double>(shells)};
  for (int shell = 0; shell < shells; ++shell) {
    Sums total;
    for (std::size_t i = shell; i < sheets.size(); i += shells) {
      total = {total.cross + sheets[i].cross, total.power_a + sheets[i].power_a, total.power_b + sheets[i].power_b};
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
