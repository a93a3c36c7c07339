#include <algorithm>
#include <cmath>
#include <complex>
#include <map>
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
  terms.envelope = xmipp_envelope<float>(optics);
  terms.exact_envelope = xmipp_envelope<double>(optics);
  terms.premultiplied = optics.premultiplied;
  terms.mtf_offset = -1;

  std::array<double, limits::kMaxEvenZernikeTerms> even{};
  std::array<double, limits::kMaxOddZernikeTerms> odd{};
  terms.even_degree = add_zernike_list(optics.even_zernike_rad, 0, even);
  terms.odd_degree = add_zernike_list(optics.odd_zernike_rad, 1, odd);
  if (optics.beam_tilt_mrad[0] != 0 || optics.beam_tilt_mrad[1] != 0) {
    // (x² + y²)(bx x + by y) = bx x³ + by x²y + bx xy² + by y³, and degree 3 starts at index 2.
    const double factor = -2 * pi * optics.spherical_aberration_mm * 1e7 * lambda * lambda * 1e-3;
    for (int i = 0; i < 4; ++i) odd[2 + i] += factor * optics.beam_tilt_mrad[i % 2];
    terms.odd_degree = std::max(terms.odd_degree, 3);
  }
  const auto turns = [](double angle_rad) { return static_cast<float>(angle_rad / (2 * pi)); };
  std::ranges::transform(even, terms.even_turns, turns);
  std::ranges::transform(odd, terms.odd_turns, turns);
  return terms;
}

/// A curve at frequencies `step_per_angstrom` apart, as Plan::mtf_gain interpolates it.
void sample_mtf(const std::vector<MtfPoint>& curve, double step_per_angstrom, std::span<float> values) {
  std::size_t i = 0;
  for (std::size_t point = 0; point < curve.size(); ++point) {
    const MtfPoint& below = curve[point == 0 ? 0 : point - 1];
    const MtfPoint& above = curve[point];
    const double slope =
        point == 0 ? 0 : (above.value - below.value) / (above.frequency_per_angstrom - below.frequency_per_angstrom);
    for (double k = 0;
         i < values.size() && (k = static_cast<double>(i) * step_per_angstrom) < above.frequency_per_angstrom; ++i) {
      values[i] = static_cast<float>(below.value + slope * (k - below.frequency_per_angstrom));
    }
  }
  std::ranges::fill(values.subspan(i), curve.empty() ? 1.0F : static_cast<float>(curve.back().value));
}

/// All groups' tables are over the same frequencies, so that their mean is found once.
void add_mtf_gains(const Plan& plan, OpticsTables& tables) {
  constexpr std::size_t kSize = kMtfIntervals + 2;
  double highest_per_angstrom = 0;
  for (const Frame& frame : plan.frames()) {
    highest_per_angstrom = std::max(highest_per_angstrom, frame.step_per_angstrom() * (std::sqrt(frame.radius_sq) + 1));
  }
  std::map<std::vector<MtfPoint>, int> offsets;
  for (const Optics& group : plan.optics()) offsets.try_emplace(group.mtf, static_cast<int>(offsets.size() * kSize));
  tables.mtf_gains.resize(offsets.size() * kSize);
  for (const auto& [curve, offset] : offsets) {
    sample_mtf(curve, highest_per_angstrom / kMtfIntervals, std::span(tables.mtf_gains).subspan(offset, kSize));
  }
  std::vector<double> total(kSize);
  for (std::size_t group = 0; group < tables.groups.size(); ++group) {
    const std::vector<MtfPoint>& curve = plan.optics()[group].mtf;
    const int offset = offsets.at(curve);
    for (std::size_t i = 0; i < kSize; ++i) total[i] += tables.mtf_gains[offset + i];
    tables.groups[group].mtf_offset = curve.empty() ? -1 : offset;
    tables.groups[group].mtf_intervals_angstrom = static_cast<float>(kMtfIntervals / highest_per_angstrom);
  }
  for (double& value : total) value /= static_cast<double>(tables.groups.size());
  for (auto table = tables.mtf_gains.begin(); table != tables.mtf_gains.end(); table += kSize) {
    std::transform(total.begin(), total.end(), table, table,
                   [](double mean, float own) { return own > 0 ? static_cast<float>(mean) / own : 0; });
  }
}

}  // namespace

OpticsTables optics_tables(const Plan& plan) {
  OpticsTables tables;
  tables.groups.resize(plan.optics().size());
  if (plan.settings().ctf == CtfMode::none) return tables;
  std::ranges::transform(plan.optics(), tables.groups.begin(), optics_terms);
  if (std::ranges::any_of(plan.optics(), [](const Optics& group) { return !group.mtf.empty(); })) {
    add_mtf_gains(plan, tables);
  }
  return tables;
}

}  // namespace recfourier
