#include "recfourier/core/ctf.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/xmipp_envelope.hpp"

namespace recfourier {
namespace {

using std::numbers::pi;

double length(Frequency k) { return std::hypot(k.x_per_angstrom, k.y_per_angstrom); }
double azimuth_rad(Frequency k) { return std::atan2(k.y_per_angstrom, k.x_per_angstrom); }

double defocus_angstrom(const ParticleCtf& ctf, Frequency k) {
  const double u = ctf.defocus_u_angstrom;
  const double v = ctf.defocus_v_angstrom;
  return (u + v) / 2 + (u - v) / 2 * std::cos(2 * (azimuth_rad(k) - radians(ctf.defocus_angle_deg)));
}

double basic_chi_rad(const Optics& optics, const ParticleCtf& ctf, Frequency k) {
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double k2 = length(k) * length(k);
  return pi * lambda * defocus_angstrom(ctf, k) * k2 -
         pi / 2 * optics.spherical_aberration_mm * 1e7 * lambda * lambda * lambda * k2 * k2 +
         std::asin(optics.amplitude_contrast);
}

/// Σ cᵢ Zᵢ, over n = lowest, lowest + 2, ... and m = -n, -n + 2, ... n.
double zernike_sum(std::span<const double> coefficients, int lowest, Frequency k) {
  double sum = 0;
  int n = lowest;
  int m = -n;
  for (const double coefficient : coefficients) {
    double radial = 0;
    for (int s = 0; 2 * s <= n - std::abs(m); ++s) {
      radial += zernike_radial_coefficient(n, m, s) * std::pow(length(k), n - 2 * s);
    }
    sum += coefficient * radial * (m >= 0 ? std::cos(m * azimuth_rad(k)) : std::sin(-m * azimuth_rad(k)));
    m += 2;
    if (m > n) {
      n += 2;
      m = -n;
    }
  }
  return sum;
}

}  // namespace

double wavelength_angstrom(double voltage_kv) {
  const double volts = voltage_kv * 1e3;
  return 12.2643247 / std::sqrt(volts * (1 + 0.978466e-6 * volts));
}

Frequency magnified(const Optics& optics, Frequency k) {
  const auto& m = optics.magnification;
  return {m[0] * k.x_per_angstrom + m[1] * k.y_per_angstrom, m[2] * k.x_per_angstrom + m[3] * k.y_per_angstrom};
}

double relion_chi_rad(const Optics& optics, const ParticleCtf& ctf, Frequency k) {
  return basic_chi_rad(optics, ctf, k) + ctf.phase_shift_rad - zernike_sum(optics.even_zernike_rad, 0, k);
}

double relion_envelope(const ParticleCtf& ctf, Frequency k) {
  return ctf.scale * std::exp(-ctf.bfactor_angstrom2 * length(k) * length(k) / 4);
}

double dose_weight(double dose_per_angstrom2, Frequency k) {
  if (dose_per_angstrom2 == 0 || length(k) == 0) return 1;
  return std::exp(-dose_per_angstrom2 / (2 * (0.245 * std::pow(length(k), -1.665) + 2.81)));
}

double odd_phase_rad(const Optics& optics, Frequency k) {
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double along_tilt =
      1e-3 * (k.x_per_angstrom * optics.beam_tilt_mrad[0] + k.y_per_angstrom * optics.beam_tilt_mrad[1]);
  return zernike_sum(optics.odd_zernike_rad, 1, k) -
         2 * pi * optics.spherical_aberration_mm * 1e7 * lambda * lambda * length(k) * length(k) * along_tilt;
}

template <class Real>
XmippEnvelope<Real> xmipp_envelope(const Optics& optics) {
  const XmippCtfTerms& terms = optics.xmipp;
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double plate = terms.phase_plate_radius_per_angstrom;
  const double spread = pi / 4 * terms.chromatic_aberration_mm * 1e7 * lambda *
                        (terms.energy_loss_ev / optics.voltage_kv + 2e6 * terms.lens_stability);
  const auto real = [](double value) { return static_cast<Real>(value); };
  return {real(terms.gain * terms.gain),
          real(spread / std::sqrt(std::numbers::ln2)),
          real(pi * terms.convergence_cone_rad),
          real(pi * lambda * terms.longitudinal_displacement_angstrom),
          real(pi * terms.transversal_displacement_angstrom),
          {real(terms.envelope_r0), real(terms.envelope_r1_angstrom), real(terms.envelope_r2_angstrom2)},
          real(std::abs(plate) >= 0.0005 ? 1 / (2 * plate * plate) : 0)};
}

template XmippEnvelope<float> xmipp_envelope(const Optics& optics);
template XmippEnvelope<double> xmipp_envelope(const Optics& optics);

double xmipp_ctf(const Optics& optics, const ParticleCtf& ctf, Frequency k) {
  const XmippEnvelope<double> envelope = xmipp_envelope<double>(optics);
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double k2 = length(k) * length(k);
  const double slope = (optics.spherical_aberration_mm * 1e7 * lambda * lambda * k2 - defocus_angstrom(ctf, k)) * k2;
  return ctf.scale * envelope.value(k2, slope) *
         std::sin(basic_chi_rad(optics, ctf, k) + ctf.phase_shift_rad * envelope.plate_share(k2));
}

double zernike_radial_coefficient(int n, int m, int s) {
  const auto factorial = [](int i) {
    double product = 1;
    for (; i > 1; --i) product *= i;
    return product;
  };
  return (s % 2 == 0 ? 1 : -1) * factorial(n - s) /
         (factorial(s) * factorial((n + m) / 2 - s) * factorial((n - m) / 2 - s));
}

}  // namespace recfourier
