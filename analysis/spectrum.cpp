#include "analysis/spectrum.hpp"

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

namespace recfourier::analysis {
namespace {

/// Columns are transformed this many at a time: a cache line, and aligned like the array that was planned for.
constexpr int kBlock = 8;

int padded(int reach) { return (reach + kBlock) / kBlock * kBlock; }

fftwf_complex* raw(Complex* values) { return reinterpret_cast<fftwf_complex*>(values); }

/// SplitMix64's output for a position in its sequence.
std::uint64_t random_bits(std::uint64_t position) {
  std::uint64_t bits = (position + 1) * 0x9e3779b97f4a7c15U;
  bits = (bits ^ (bits >> 30U)) * 0xbf58476d1ce4e5b9U;
  return (bits ^ (bits >> 27U)) * 0x94d049bb133111ebU;
}

Transform::RowVisitor with_faces(Faces faces, int box, Transform::RowVisitor fill) {
  if (faces == Faces::kept) return fill;
  std::vector<float> window(box);
  for (int i = 0; i < box; ++i)
    window[i] = static_cast<float>(std::pow(std::sin(std::numbers::pi * (i + 0.5) / box), 2));
  return [window = std::move(window), fill = std::move(fill)](int y, int z, float* row) {
    fill(y, z, row);
    for (std::size_t x = 0; x < window.size(); ++x) row[x] *= window[x] * window[y] * window[z];
  };
}

}  // namespace

Spectrum::Spectrum(int box, int reach)
    : box_(box), row_length_(padded(reach)), values_(bytes(box, reach) / sizeof(Complex)) {}

std::size_t Spectrum::bytes(int box, int reach) { return sizeof(Complex) * box * box * padded(reach); }

Transform::Transform(int box, int threads)
    : box_(box),
      row_length_(padded(box / 2)),
      threads_(threads),
      sheets_(static_cast<std::size_t>(threads) * box * row_length_),
      planes_(2 * sheets_.size()) {
  const fftwf_iodim along_row{box, 1, 1};
  const fftwf_iodim real_rows{box, 2 * row_length_, row_length_};
  const fftwf_iodim complex_rows{box, row_length_, 2 * row_length_};
  rows_forward_ = make_fft_plan(
      [&] { return fftwf_plan_guru_dft_r2c(1, &along_row, 1, &real_rows, plane(0), raw(sheet(0)), FFTW_ESTIMATE); });
  rows_inverse_ = make_fft_plan(
      [&] { return fftwf_plan_guru_dft_c2r(1, &along_row, 1, &complex_rows, raw(sheet(0)), plane(0), FFTW_ESTIMATE); });
  const auto plan_columns = [&](int sign) {
    const fftwf_iodim along_column{box, row_length_, row_length_};
    const fftwf_iodim block{kBlock, 1, 1};
    return make_fft_plan([&] {
      return fftwf_plan_guru_dft(1, &along_column, 1, &block, raw(sheet(0)), raw(sheet(0)), sign, FFTW_ESTIMATE);
    });
  };
  columns_forward_ = plan_columns(FFTW_FORWARD);
  columns_inverse_ = plan_columns(FFTW_BACKWARD);
}

std::size_t Transform::bytes(int box, int threads) { return 2 * sizeof(Complex) * threads * box * padded(box / 2); }

void Transform::transform_columns(const FloatFftPlan& plan, Complex* values, int reach) const {
  for (int x = 0; x <= reach; x += kBlock) fftwf_execute_dft(plan.get(), raw(values + x), raw(values + x));
}

// Planes lie a multiple of the cache's way size apart, so each sheet is gathered first.
void Transform::along_z(const FloatFftPlan& plan, Spectrum& spectrum, int reach) {
  parallel_for(box_, threads_, [&](int y, int worker) {
    if (std::abs(Grid{box_}.unwrap(y)) > reach) return;
    Complex* values = sheet(worker);
    for (int z = 0; z < box_; ++z) std::copy_n(spectrum.row(y, z), padded(reach), values + z * row_length_);
    transform_columns(plan, values, reach);
    for (int z = 0; z < box_; ++z) std::copy_n(values + z * row_length_, padded(reach), spectrum.row(y, z));
  });
}

void Transform::plane_forward(Spectrum& spectrum, int z, int worker) {
  fftwf_execute_dft_r2c(rows_forward_.get(), plane(worker), raw(spectrum.row(0, z)));
  transform_columns(columns_forward_, spectrum.row(0, z), box_ / 2);
}

void Transform::plane_inverse(Spectrum& spectrum, int z, int reach, int worker) {
  Complex* values = sheet(worker);
  for (int y = 0; y < box_; ++y) {
    const int held = std::abs(Grid{box_}.unwrap(y)) > reach ? 0 : reach + 1;
    Complex* row = values + y * row_length_;
    std::fill(std::copy_n(spectrum.row(y, z), held, row), row + row_length_, Complex{});
  }
  transform_columns(columns_inverse_, values, reach);
  fftwf_execute_dft_c2r(rows_inverse_.get(), raw(values), plane(worker));
}

void Transform::visit_plane(const RowVisitor& visit, int z, int worker) {
  for (int y = 0; y < box_; ++y) visit(y, z, plane(worker) + y * 2 * row_length_);
}

void Transform::forward(const RowVisitor& fill, Spectrum& spectrum) {
  parallel_for(box_, threads_, [&](int z, int worker) {
    visit_plane(fill, z, worker);
    plane_forward(spectrum, z, worker);
  });
  along_z(columns_forward_, spectrum, box_ / 2);
}

void Transform::forward(const Volume& map, Spectrum& spectrum, Faces faces) {
  forward(with_faces(faces, box_, [&](int y, int z, float* row) { std::copy_n(row_of(map, y, z), box_, row); }),
          spectrum);
}

void Transform::forward(const Volume& map, const Volume& mask, Spectrum& spectrum, Faces faces) {
  const auto product = [&](int y, int z, float* row) {
    std::transform(row_of(map, y, z), row_of(map, y, z) + box_, row_of(mask, y, z), row, std::multiplies{});
  };
  forward(with_faces(faces, box_, product), spectrum);
}

void Transform::inverse(Spectrum& spectrum, int reach, const RowVisitor& take) {
  reach = std::min(reach, box_ / 2);
  along_z(columns_inverse_, spectrum, reach);
  parallel_for(box_, threads_, [&](int z, int worker) {
    plane_inverse(spectrum, z, reach, worker);
    visit_plane(take, z, worker);
  });
}

Volume Transform::inverse(Spectrum& spectrum, int reach, double voxel_angstrom) {
  Volume map(box_, voxel_angstrom);
  const auto scale = static_cast<float>(1 / std::pow(box_, 3));
  inverse(spectrum, reach, [&](int y, int z, const float* row) {
    std::transform(row, row + box_, &map.at(0, y, z), [scale](float value) { return scale * value; });
  });
  return map;
}

void Transform::multiply(Spectrum& spectrum, const Volume& mask, Faces faces) {
  const auto scale = static_cast<float>(1 / std::pow(box_, 3));
  const RowVisitor apply = with_faces(faces, box_, [&](int y, int z, float* row) {
    const float* weights = row_of(mask, y, z);
    for (int x = 0; x < box_; ++x) row[x] *= scale * weights[x];
  });
  along_z(columns_inverse_, spectrum, box_ / 2);
  parallel_for(box_, threads_, [&](int z, int worker) {
    plane_inverse(spectrum, z, box_ / 2, worker);
    visit_plane(apply, z, worker);
    plane_forward(spectrum, z, worker);
  });
  along_z(columns_forward_, spectrum, box_ / 2);
}

std::vector<int> shell_table(int box) {
  std::vector<int> shell_of((box / 2 + 1) * (box / 2) + 1);
  for (std::size_t k_sq = 0; k_sq < shell_of.size(); ++k_sq) {
    shell_of[k_sq] = static_cast<int>(std::lround(std::sqrt(k_sq)));
  }
  return shell_of;
}

std::vector<double> shell_sizes(int box) {
  const std::vector<int> shell_of = shell_table(box);
  const auto end_sq = static_cast<int>(shell_of.size());
  std::vector<int> rows(end_sq);  // By ky² + kz².
  for (int i = 0; i < box * box; ++i) {
    if (const int yz_sq = row_radius_sq(box, i % box, i / box); yz_sq < end_sq) ++rows[yz_sq];
  }
  std::vector<double> sizes(box / 2 + 1);
  for (int yz_sq = 0; yz_sq < end_sq; ++yz_sq) {
    for (int x = 0; rows[yz_sq] > 0 && yz_sq + x * x < end_sq; ++x) sizes[shell_of[yz_sq + x * x]] += rows[yz_sq];
  }
  return sizes;
}

double low_pass(double radius, int cutoff_shell) {
  return 0.5 + 0.5 * std::cos(std::numbers::pi * std::clamp((radius - cutoff_shell + 1) / 2, 0.0, 1.0));
}

double CrossPower::correlation() const {
  const double norm = std::sqrt(power_a * power_b);
  return norm > 0 ? std::clamp(cross / norm, -1.0, 1.0) : 0;
}

void add_cross_power(const Spectrum& a, const Spectrum& b, int z, std::span<const int> bin_of,
                     std::span<CrossPower> bins) {
  const int box = a.box();
  for (int y = 0; y < box; ++y) {
    const int yz_sq = row_radius_sq(box, y, z);
    const Complex* row_a = a.row(y, z);
    const Complex* row_b = b.row(y, z);
    for (int x = 0; yz_sq + x * x < std::ssize(bin_of); ++x) {
      bins[bin_of[yz_sq + x * x]].add(cross_power(row_a[x], row_b[x]));
    }
  }
}

std::vector<CrossPower> shell_cross_power(const Spectrum& a, const Spectrum& b, int threads) {
  const std::vector<int> shell_of = shell_table(a.box());
  std::vector<CrossPower> total(a.box() / 2 + 1);
  std::vector planes(a.box(), total);
  parallel_for(a.box(), threads, [&](int z, int /*worker*/) { add_cross_power(a, b, z, shell_of, planes[z]); });
  for (const std::vector<CrossPower>& plane : planes) {
    for (std::size_t shell = 0; shell < total.size(); ++shell) total[shell].add(plane[shell]);
  }
  return total;
}

std::vector<double> correlations(std::span<const CrossPower> shells) {
  std::vector<double> curve(shells.size());
  std::ranges::transform(shells, curve.begin(), &CrossPower::correlation);
  return curve;
}

std::vector<double> fsc_of(std::span<const CrossPower> shells, int last_shell) {
  std::vector<double> curve = correlations(shells);
  if (last_shell < std::ssize(curve)) std::fill(curve.begin() + last_shell + 1, curve.end(), 0);
  curve[0] = 1;
  return curve;
}

void randomize_phases(Spectrum& spectrum, int first_shell, int seed, int threads) {
  constexpr unsigned kPhaseBits = 10;
  std::vector<Complex> turns(1U << kPhaseBits);
  for (std::size_t i = 0; i < turns.size(); ++i) {
    turns[i] = std::polar(1.0, 2 * std::numbers::pi * static_cast<double>(i) / static_cast<double>(turns.size()));
  }
  const int box = spectrum.box();
  const auto turn_of = [&](int x, int row) {
    return turns[random_bits((static_cast<std::uint64_t>(seed) * box * box + row) * box + x) >> (64 - kPhaseBits)];
  };
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) {
      const int row = z * box + y;
      const int mate = (box - z) % box * box + (box - y) % box;
      const int least_x_sq = first_shell * first_shell - row_radius_sq(box, y, z);
      Complex* values = spectrum.row(y, z);
      for (int x = 0; x <= box / 2; ++x) {
        if (x * x < least_x_sq) continue;
        Complex turn = turn_of(x, row);
        if (x == 0 || 2 * x == box) {  // These planes hold both Friedel mates, which must stay conjugate.
          if (mate < row) turn = std::conj(turn_of(x, mate));
          if (mate == row) turn = std::copysign(1.0F, turn.real());
        }
        values[x] = {values[x].real() * turn.real() - values[x].imag() * turn.imag(),
                     values[x].real() * turn.imag() + values[x].imag() * turn.real()};
      }
    }
  });
}

}  // namespace recfourier::analysis
