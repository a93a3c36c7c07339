#include <algorithm>
#include <cmath>
#include <complex>
#include <numbers>

#include "recfourier/core/ctf.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier {
namespace {

using std::numbers::pi;

/// Adds c · Z(n, m) to the coefficients of degree n, n - 2, ..., as OpticsTerms stores them.
void add_zernike(double coefficient, int n, int m, std::span<double> polynomial) {
  // ρ^|m| e^{i|m|α} = (x + iy)^|m|, and each further ρ² is a factor x² + y².
  std::vector<std::complex<double>> term{1};
  const auto multiply_by = [&](std::complex<double> of_y, std::size_t power) {
    term.resize(term.size() + power);
    for (std::size_t i = term.size(); i-- > power;) term[i] += of_y * term[i - power];
  };
  for (int i = 0; i < std::abs(m); ++i) multiply_by({0, 1}, 1);
  for (int degree = std::abs(m); degree <= n; degree += 2) {
    const int start = degree * degree / 4;  // The number of coefficients of lower degrees.
    const double radial = coefficient * zernike_radial_coefficient(n, m, (n - degree) / 2);
    for (int i = 0; i <= degree; ++i) polynomial[start + i] += radial * (m >= 0 ? term[i].real() : term[i].imag());
    multiply_by(1, 2);
  }
}

/// Returns the highest degree that has a term, or -1.
int add_zernike_list(std::span<const double> coefficients, int lowest, std::span<double> polynomial) {
  int highest = -1;
  std::size_t next = 0;
  for (int n = lowest; next < coefficients.size(); n += 2) {
    for (int m = -n; m <= n && next < coefficients.size(); m += 2, ++next) {
      if (coefficients[next] == 0) continue;
      add_zernike(coefficients[next], n, m, polynomial);
      highest = n;
    }
  }
  return highest;
}

OpticsTerms optics_terms(const Optics& optics) {
  OpticsTerms terms{};
  std::ranges::copy(optics.magnification, terms.magnification);
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  terms.wavelength_angstrom = lambda;
  terms.spherical_aberration_angstrom = optics.spherical_aberration_mm * 1e7;
  terms.amplitude_phase_rad = std::asin(optics.amplitude_contrast);
  terms.xmipp = optics.xmipp;
  terms.chromatic_angstrom2 = pi / 4 * optics.xmipp.chromatic_aberration_mm * 1e7 * lambda *
                              (optics.xmipp.energy_loss_ev / optics.voltage_kv + 2e6 * optics.xmipp.lens_stability) /
                              std::sqrt(std::numbers::ln2);
  terms.premultiplied = optics.premultiplied;
  terms.mtf_offset = -1;

  std::array<double, limits::kMaxEvenZernikeTerms> even{};
  std::array<double, limits::kMaxOddZernikeTerms> odd{};
  terms.even_degree = add_zernike_list(optics.even_zernike_rad, 0, even);
  terms.odd_degree = add_zernike_list(optics.odd_zernike_rad, 1, odd);
  if (optics.beam_tilt_mrad[0] != 0 || optics.beam_tilt_mrad[1] != 0) {
    // (x² + y²)(bx x + by y) = bx x³ + by x²y + bx xy² + by y³, and degree 3 starts at index 2.
    const double factor = -2 * pi * terms.spherical_aberration_angstrom * lambda * lambda * 1e-3;
    for (int i = 0; i < 4; ++i) odd[2 + i] += factor * optics.beam_tilt_mrad[i % 2];
    terms.odd_degree = std::max(terms.odd_degree, 3);
  }
  const auto turns = [](double angle_rad) { return static_cast<float>(angle_rad / (2 * pi)); };
  std::ranges::transform(even, terms.even_turns, turns);
  std::ranges::transform(odd, terms.odd_turns, turns);
  return terms;
}

}  // namespace

OpticsTables optics_tables(const Plan& plan) {
  OpticsTables tables;
  tables.groups.resize(plan.optics().size());
  if (plan.settings().ctf == CtfMode::none) return tables;
  for (std::uint32_t group = 0; group < tables.groups.size(); ++group) {
    tables.groups[group] = optics_terms(plan.optics()[group]);
    if (plan.optics()[group].mtf.empty()) continue;
    tables.groups[group].mtf_offset = static_cast<int>(tables.mtf_gains.size());
    const Frame& frame = plan.frame_of(group);
    const double interval_per_angstrom = frame.step_per_angstrom() * (frame.reach + 1) / kMtfIntervals;
    for (int i = 0; i < kMtfIntervals + 2; ++i) {
      tables.mtf_gains.push_back(static_cast<float>(plan.mtf_gain(group, i * interval_per_angstrom)));
    }
  }
  return tables;
}

}  // namespace recfourier
