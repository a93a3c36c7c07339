#pragma once

// From an image's Fourier coefficient to the value and weight that are inserted (docs/method.md).
// The cpu and gpu backends share these formulas; the reference backend has its own in core/ctf.hpp.

#include <cmath>
#include <cstdint>

#include "recfourier/core/grid.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/core/settings.hpp"
#include "recfourier/core/xmipp_envelope.hpp"

namespace recfourier {

/// The density compensation ρ(p). `checkered` is `radial` times a checkerboard.
enum class Density { flat, radial, checkered, doubled_axis };

RECFOURIER_SHARED bool is_odd(int px, int py) { return ((px + py) & 1) != 0; }

/// Between these |p|, the samples with an odd px + py hand their weight to the others. Beyond them they have none.
struct Handover {
  int start, end;

  RECFOURIER_SHARED bool is_over(int px, int py) const { return px * px + py * py >= end * end; }
};

/// What all spectra of one batch frame have in common.
struct SampleRule {
  int radius_sq;
  int reach;
  Density density;
  Handover handover;  ///< Of the checkerboard.
  CtfMode ctf;
  bool phase_flipped;
  bool only_flip_phases;
  bool intact_first_peak;
  double min_ctf;
  float mask_diameter_angstrom;

  RECFOURIER_SHARED bool keeps(int px, int py) const {
    if (density == Density::checkered && is_odd(px, py) && handover.is_over(px, py)) return false;
    return px * px + py * py <= radius_sq && px <= reach && -px <= reach && py <= reach && -py <= reach;
  }
};

inline constexpr int kMtfIntervals = 2048;

struct OpticsTerms {
  double magnification[4];
  double wavelength_angstrom;
  XmippEnvelope<float> envelope;
  XmippEnvelope<double> exact_envelope;
  /// Γ and Θ in turns, as polynomials in the magnified frequency (1/Å). Each holds its degrees (0, 2, ... or
  /// 1, 3, ...) in rising order, and within degree n the coefficients of xⁿ, xⁿ⁻¹y, ... yⁿ.
  float even_turns[limits::kMaxEvenZernikeTerms];
  float odd_turns[limits::kMaxOddZernikeTerms];
  int even_degree;  ///< -1 if there is no such term.
  int odd_degree;
  int mtf_offset;                ///< Of kMtfIntervals + 2 gains over |k| from 0; -1 if it has none.
  float mtf_intervals_angstrom;  ///< Times |k|, the place among them.
  bool premultiplied;
};

/// One image's spectrum, as one symmetry copy or side band needs it.
struct SpectrumTerms {
  std::uint32_t image;
  std::uint32_t optics;
  int radius_sq;                       ///< Of its own frame, which may keep fewer samples than the rule.
  double step_per_angstrom;            ///< The frequency of p = 1.
  float shift_x_turns, shift_y_turns;  ///< F is multiplied by exp(-2πi (px · shift_x + py · shift_y))
  float value_scale;                   ///< and by this.
  /// With --ctf, k² = k2_xx px² + k2_xy px py + k2_yy py² in 1/Å²,
  /// χ / 2π = chi_0 + chi_xx px² + chi_xy px py + chi_yy py² + chi_4 k⁴, and c = ctf.scale exp(decay k²) sin χ.
  float k2_xx, k2_xy, k2_yy;
  float chi_0, chi_xx, chi_xy, chi_yy, chi_4;
  float decay_angstrom2;
  float dose_per_angstrom2;    ///< c is also multiplied by the dose weight.
  float side_band;             ///< With --ewald, +1 multiplies by sin χ + i cos χ and -1 by its conjugate. Else 0.
  float rise_turns_angstrom2;  ///< The helix's phase for the height of a curved slice, per k².
  /// The formulas above are all that is needed: no Zernike term, MTF, premultiplication, or CTF option but
  /// --phaseFlipped.
  bool plain;
  ParticleCtf ctf;
  /// With --useCTF, χ₀ / 2π in units of 2⁻⁶⁴: the coefficients of 1; px², px py, py²; px⁴, px³ py, ... py⁴.
  /// It divides by values near zero, and whole numbers that wrap around keep those exact at any order of the CTF.
  std::uint64_t chi_fixed[9];

  RECFOURIER_SHARED bool keeps(int px, int py) const { return px * px + py * py <= radius_sq; }
};

struct Sample {
  float re, im;  ///< y
  float weight;  ///< w
};

namespace detail {

RECFOURIER_SHARED void sincos_turns(float turns, float& sine, float& cosine) {
  const float angle_rad = 6.28318530718F * (turns - rintf(turns));
#ifdef __CUDA_ARCH__
  __sincosf(angle_rad, &sine, &cosine);  // Good to 5e-7 within ±π.
#else
  sine = sinf(angle_rad);
  cosine = cosf(angle_rad);
#endif
}

/// The terms of degrees N, N + 2, ... up to `degree`. The recursion gives every loop a fixed length.
template <int N>
RECFOURIER_SHARED float aberration_turns(const float* coefficients, int degree, float x, float y) {
  if constexpr (N > limits::kMaxZernikeOrder) {
    return 0;
  } else {
    if (N > degree) return 0;
    float term = coefficients[0];
    float y_power = 1;
    for (int i = 1; i <= N; ++i) {
      y_power *= y;
      term = term * x + coefficients[i] * y_power;
    }
    return term + aberration_turns<N + 2>(coefficients + N + 1, degree, x, y);
  }
}

/// Xmipp's CTF. The envelope's arguments have float32's precision in either type.
template <class Real>
RECFOURIER_SHARED Real xmipp_ctf(const XmippEnvelope<Real>& envelope, float wavelength_angstrom, const SpectrumTerms& t,
                                 int px, int py) {
  const auto x = static_cast<Real>(px);
  const auto y = static_cast<Real>(py);
  const Real k2 = (t.k2_xx * x + t.k2_xy * y) * x + t.k2_yy * y * y;
  const Real slope =
      -(4 * t.chi_4 * k2 * k2 + 2 * ((t.chi_xx * x + t.chi_xy * y) * x + t.chi_yy * y * y)) / wavelength_angstrom;

  const auto wide = [](int product) { return static_cast<std::uint64_t>(std::int64_t{product}); };
  const std::uint64_t xx = wide(px * px);
  const std::uint64_t xy = wide(px * py);
  const std::uint64_t yy = wide(py * py);
  const std::uint64_t* c = t.chi_fixed;
  const std::uint64_t chi =
      c[0] + xx * (c[1] + c[4] * xx + c[5] * xy + c[6] * yy) + xy * (c[2] + c[7] * yy) + yy * (c[3] + c[8] * yy);
  // Measured from the nearest zero of the sine, the angle keeps its relative precision there.
  const bool opposite = (chi + (std::uint64_t{1} << 62U)) >> 63U != 0;
  const auto from_zero = static_cast<std::int32_t>(chi >> 31U);
  const Real angle_rad = static_cast<Real>(from_zero) * static_cast<Real>(3.14159265358979323846 * 0x1p-32) +
                         t.ctf.phase_shift_rad * envelope.plate_share(k2);
  return (opposite ? -t.ctf.scale : t.ctf.scale) * envelope.value(k2, slope) * std::sin(angle_rad);
}

/// The transform of a uniform ball, 3 (sin x - x cos x) / x³.
RECFOURIER_SHARED float ball_transform(float x) {
  const float x2 = x * x;
  if (x < 1) return 1 - x2 * (1.0F / 10 - x2 * (1.0F / 280 - x2 * (1.0F / 15120 - x2 * (1.0F / 1330560))));
  float sine = 0;
  float cosine = 0;
  sincos_turns(x * 0.159154943092F, sine, cosine);
#ifdef __CUDA_ARCH__
  return __fdividef(3 * (sine - x * cosine), x * x2);
#else
  return 3 * (sine - x * cosine) / (x * x2);
#endif
}

RECFOURIER_SHARED Sample times(Sample a, float re, float im, float weight) {
  return {a.re * re - a.im * im, a.re * im + a.im * re, a.weight * weight};
}

/// The value times gain · exp(-2πi turns).
RECFOURIER_SHARED Sample turned_back(Sample a, float turns, float gain) {
  float sine = 0;
  float cosine = 0;
  sincos_turns(turns, sine, cosine);
  return times(a, gain * cosine, -gain * sine, 1);
}

RECFOURIER_SHARED float chi_turns(const SpectrumTerms& t, float x, float y, float k2) {
  return t.chi_0 + t.chi_4 * k2 * k2 + (t.chi_xx * x + t.chi_xy * y) * x + t.chi_yy * y * y;
}

/// ln of the dose weight, -D / (2 (0.245 k^-1.665 + 2.81)), in a form that holds at k = 0.
RECFOURIER_SHARED float log_dose_weight(float dose_per_angstrom2, float k2) {
#ifdef __CUDA_ARCH__
  const float power = __powf(k2, 0.8325F);
  return __fdividef(-dose_per_angstrom2 * power, 0.49F + 5.62F * power);
#else
  const float power = powf(k2, 0.8325F);
  return -dose_per_angstrom2 * power / (0.49F + 5.62F * power);
#endif
}

}  // namespace detail

/// ρ at a kept frequency. Without a CTF it is the whole weight, the same for every image.
RECFOURIER_SHARED float sample_density(const SampleRule& rule, int px, int py) {
  if (rule.density == Density::flat) return 1;
  if (rule.density == Density::doubled_axis) return px == 0 ? 2.0F : 1.0F;
  const float radius = fmaxf(sqrtf(static_cast<float>(px * px + py * py)), 1.0F / 6);
  if (rule.density == Density::radial) return radius;
  const auto [start, end] = rule.handover;
  if (rule.handover.is_over(px, py)) return 2 * radius;
  const float s = fmaxf(radius - static_cast<float>(start), 0.0F) * (1 / static_cast<float>(end - start));
  const float handed = s * s * (3 - 2 * s);
  return radius * (is_odd(px, py) ? 1 - handed : 1 + handed);
}

/// The sample at a kept frequency, of either sign, where the padded image's transform is re + i im.
/// With Plain, `terms.plain` must hold, and `optics` and `mtf_gains` are not read.
/// With --ewald, `other_band` may receive the sample of the other side band, which shares most of the arithmetic.
template <bool Plain>
RECFOURIER_SHARED Sample make_sample(const SampleRule& rule, const SpectrumTerms& terms, const OpticsTerms* optics,
                                     const float* mtf_gains, int px, int py, float re, float im,
                                     Sample* other_band = nullptr) {
  const auto x = static_cast<float>(px);
  const auto y = static_cast<float>(py);
  const float density = sample_density(rule, px, py);
  float gain = density * terms.value_scale;
  float phase_turns = x * terms.shift_x_turns + y * terms.shift_y_turns;
  Sample sample{re, im, density};

  if (rule.ctf == CtfMode::weighted) {
    const float k2 = (terms.k2_xx * x + terms.k2_xy * y) * x + terms.k2_yy * y * y;
    float chi_turns = detail::chi_turns(terms, x, y, k2);
    if constexpr (!Plain) {
      const double* m = optics->magnification;
      const auto step = static_cast<float>(terms.step_per_angstrom);
      const float kx = step * (static_cast<float>(m[0]) * x + static_cast<float>(m[1]) * y);
      const float ky = step * (static_cast<float>(m[2]) * x + static_cast<float>(m[3]) * y);
      chi_turns -= detail::aberration_turns<0>(optics->even_turns, optics->even_degree, kx, ky);
      phase_turns += detail::aberration_turns<1>(optics->odd_turns, optics->odd_degree, kx, ky);
      phase_turns += terms.rise_turns_angstrom2 * k2;
      if (optics->mtf_offset >= 0) {
        const float at = sqrtf(x * x + y * y) * (step * optics->mtf_intervals_angstrom);
        const float* near = mtf_gains + optics->mtf_offset + static_cast<int>(at);
        gain *= near[0] + (at - floorf(at)) * (near[1] - near[0]);
      }
    }
    float sin_chi = 0;
    float cos_chi = 0;
    detail::sincos_turns(chi_turns, sin_chi, cos_chi);
    float exponent = terms.decay_angstrom2 * k2;
    if (terms.dose_per_angstrom2 != 0) exponent += detail::log_dose_weight(terms.dose_per_angstrom2, k2);
    if constexpr (!Plain) {
      if (rule.intact_first_peak && fabsf(chi_turns) < 0.25F) sin_chi = 1;
      if (rule.only_flip_phases) {
        sin_chi = sin_chi < 0 ? -1.0F : 1.0F;
        exponent = 0;
      }
    }
    const float envelope = terms.ctf.scale * (exponent == 0 ? 1 : expf(exponent));
    const float c = envelope * sin_chi;
    const float flip = rule.phase_flipped && c < 0 ? -1.0F : 1.0F;
    if (Plain || terms.side_band == 0) {
      if (Plain || !optics->premultiplied) gain *= flip * c;
      sample.weight *= c * c;
    } else {
      const float coherence = detail::ball_transform(3.14159265359F * static_cast<float>(optics->wavelength_angstrom) *
                                                     k2 * rule.mask_diameter_angstrom);
      const float weight = 0.5F * (1 - coherence) + coherence * sin_chi * sin_chi;
      sample = detail::times(sample, sin_chi, terms.side_band * cos_chi, 0.5F * envelope * envelope * weight);
      gain *= 0.5F * flip * envelope;
      if (other_band != nullptr) {
        const Sample other = detail::times({re, im, sample.weight}, sin_chi, -terms.side_band * cos_chi, 1);
        *other_band = detail::turned_back(other, phase_turns - 2 * terms.rise_turns_angstrom2 * k2, gain);
      }
    }
  } else if (!Plain && rule.ctf == CtfMode::divided) {
    const auto lambda = static_cast<float>(optics->wavelength_angstrom);
    const auto threshold = static_cast<float>(rule.min_ctf);
    float c = detail::xmipp_ctf(optics->envelope, lambda, terms, px, py);
    bool inverted = fabsf(c) >= threshold;
    // The rule jumps at the threshold, so a close call, about one in a million, is made in double.
    if (fabsf(fabsf(c) - threshold) < 1e-4F * threshold) {
      inverted = fabs(detail::xmipp_ctf(optics->exact_envelope, lambda, terms, px, py)) >= rule.min_ctf;
    }
    if (rule.phase_flipped) c = fabsf(c);
    gain *= inverted ? 1 / c : c;
    if (!inverted) sample.weight *= fabsf(c);
  }
  return detail::turned_back(sample, phase_turns, gain);
}

}  // namespace recfourier
