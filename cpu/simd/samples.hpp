#pragma once

// The vectorised twin of core/samples.hpp.

#include "cpu/simd/vector.hpp"

namespace recfourier::cpu::RECFOURIER_SIMD {

/// Replaces turns by sin(2π turns), good to 2e-7. The vectors go in step, since the chain of operations is long.
template <int Count>
RECFOURIER_INLINE void take_sines(Floats (&turns)[Count]) {
  constexpr float kNoFraction = 0x1.8p23F;
  // The minimax polynomial for a quarter of a turn, from the highest odd power down.
  constexpr float kSeries[] = {39.536706F, -76.549782F, 81.601004F, -41.341655F, 6.2831852F};
  Floats square[Count];
  Floats sum[Count];
  RECFOURIER_UNROLL
  for (int i = 0; i < Count; ++i) {
    // The last bit of `halves` says whether an odd number of half turns is taken off.
    const Floats halves = 2 * turns[i] + kNoFraction;
    const Floats rest = turns[i] - 0.5F * (halves - kNoFraction);
    square[i] = rest * rest;
    turns[i] = reinterpret_cast<Floats>(reinterpret_cast<Ints>(rest) ^ (reinterpret_cast<Ints>(halves) << 31));
    sum[i] = splat(kSeries[0]);
  }
  RECFOURIER_UNROLL
  for (int power = 1; power < 5; ++power) {
    RECFOURIER_UNROLL
    for (int i = 0; i < Count; ++i) sum[i] = sum[i] * square[i] + kSeries[power];
  }
  RECFOURIER_UNROLL
  for (int i = 0; i < Count; ++i) turns[i] *= sum[i];
}

RECFOURIER_INLINE Floats sine(Floats turns) {
  Floats values[] = {turns};
  take_sines(values);
  return values[0];
}

/// The angle whose sine is the cosine of `turns`.
RECFOURIER_INLINE Floats complement(Floats turns) { return 0.25F - magnitude(turns - rounded(turns)); }
RECFOURIER_INLINE Floats cosine(Floats turns) { return sine(complement(turns)); }

/// exp(-2πi turns).
RECFOURIER_INLINE Block phase_factor(Floats turns) {
  Floats parts[] = {complement(turns), -turns};
  take_sines(parts);
  return {parts[0], parts[1]};
}

/// Good to 2e-7, beside what rounding x costs. Saturates at 2^±126.
RECFOURIER_INLINE Floats exponential(Floats x) {
  const Floats power = larger(smaller(x * 1.44269504089F, splat(126)), splat(-126));
  const Floats whole = rounded(power);
  const Floats rest = (power - whole) * 0.69314718056F;
  Floats sum = splat(1);
  RECFOURIER_UNROLL
  for (int n = 6; n > 0; --n) sum = sum * (rest * (1.0F / static_cast<float>(n))) + 1;
  return sum * reinterpret_cast<Floats>((truncated(whole) + 127) << 23);
}

/// For x > 0. Good to 1e-7.
RECFOURIER_INLINE Floats logarithm(Floats x) {
  // x = 2^whole · m, with m from √½ to √2, and ln m = 2 atanh((m - 1) / (m + 1)).
  const Ints bits = reinterpret_cast<Ints>(x);
  const Ints whole = (bits - 0x3F3504F3) >> 23;
  const auto m = reinterpret_cast<Floats>(bits - (whole << 23));
  const Floats s = (m - 1) / (m + 1);
  const Floats s2 = s * s;
  return to_floats(whole) * 0.69314718056F + s * (2 + s2 * (2.0F / 3 + s2 * (2.0F / 5 + s2 * (2.0F / 7))));
}

RECFOURIER_INLINE Floats log_dose_weight(float dose_per_angstrom2, Floats k2) {
  const Floats power = exponential(0.8325F * logarithm(k2));
  return -dose_per_angstrom2 * power / (0.49F + 5.62F * power);
}

RECFOURIER_INLINE Floats aberration_turns(const float* coefficients, int lowest, int degree, Floats x, Floats y) {
  Floats total{};
  for (int n = lowest; n <= degree; n += 2) {
    Floats term = splat(*coefficients++);
    Floats y_power = splat(1);
    for (int i = 0; i < n; ++i) {
      y_power *= y;
      term = term * x + *coefficients++ * y_power;
    }
    total += term;
  }
  return total;
}

RECFOURIER_INLINE Floats ball_transform(Floats x) {
  const Floats x2 = x * x;
  const Floats near = 1 - x2 * (1.0F / 10) * (1 - x2 * (1.0F / 28) * (1 - x2 * (1.0F / 54) * (1 - x2 * (1.0F / 88))));
  const Floats turns = x * 0.159154943092F;
  return x < 1 ? near : 3 * (sine(turns) - x * cosine(turns)) / larger(x * x2, splat(1));
}

/// Some samples on their way: y = value · gain · exp(-2πi phase_turns), and w = weight.
struct Samples {
  Block value;
  Floats gain;
  Floats phase_turns;
  Floats weight;
};

/// Applies the terms of an optics group that leave χ alone, and returns the change in χ.
RECFOURIER_INLINE Floats apply_optics(const SampleSource& source, Floats x, Floats y, Floats k2, Samples& samples) {
  const OpticsTerms& optics = *source.optics;
  const double* m = optics.magnification;
  const auto step = static_cast<float>(source.terms.step_per_angstrom);
  const Floats kx = step * (static_cast<float>(m[0]) * x + static_cast<float>(m[1]) * y);
  const Floats ky = step * (static_cast<float>(m[2]) * x + static_cast<float>(m[3]) * y);
  samples.phase_turns +=
      aberration_turns(optics.odd_turns, 1, optics.odd_degree, kx, ky) + source.terms.rise_turns_angstrom2 * k2;
  if (optics.mtf_offset >= 0) {
    const Floats at = square_root(x * x + y * y) * (step * optics.mtf_intervals_angstrom);
    samples.gain *= interpolate(source.mtf_gains + optics.mtf_offset, smaller(at, splat(kMtfIntervals)));
  }
  return -aberration_turns(optics.even_turns, 0, optics.even_degree, kx, ky);
}

RECFOURIER_INLINE Floats frequency_sq(const SpectrumTerms& t, Floats x, Floats y) {
  return (t.k2_xx * x + t.k2_xy * y) * x + t.k2_yy * y * y;
}

/// Without the terms of apply_optics().
RECFOURIER_INLINE Floats plain_chi_turns(const SpectrumTerms& t, Floats x, Floats y) {
  const Floats k2 = frequency_sq(t, x, y);
  return t.chi_0 + t.chi_4 * k2 * k2 + (t.chi_xx * x + t.chi_xy * y) * x + t.chi_yy * y * y;
}

RECFOURIER_INLINE bool fades(const SpectrumTerms& t) { return t.dose_per_angstrom2 != 0 || t.decay_angstrom2 != 0; }

/// The CTF without its sine. It is 0 where `weight` is, since it may overflow at a frequency that is not kept.
RECFOURIER_INLINE Floats ctf_envelope(const SpectrumTerms& t, Floats k2, Floats weight) {
  Floats envelope = splat(t.ctf.scale);
  if (t.dose_per_angstrom2 != 0) {
    // The floor keeps the weight at k = 0, which is 1, from passing through subnormal numbers, which are slow.
    envelope *= exponential(t.decay_angstrom2 * k2 + log_dose_weight(t.dose_per_angstrom2, larger(k2, splat(1e-16F))));
  } else if (t.decay_angstrom2 != 0) {
    envelope *= exponential(t.decay_angstrom2 * k2);
  }
  return weight > 0 ? envelope : Floats{};
}

template <bool Plain>
RECFOURIER_INLINE void apply_ctf(const SampleSource& source, Floats x, Floats y, Samples& samples) {
  const SpectrumTerms& t = source.terms;
  const Floats k2 = frequency_sq(t, x, y);
  Floats chi_turns = plain_chi_turns(t, x, y);
  if constexpr (!Plain) chi_turns += apply_optics(source, x, y, k2, samples);
  Floats sin_chi = sine(chi_turns);
  Floats envelope = ctf_envelope(t, k2, samples.weight);
  if constexpr (!Plain) {
    if (source.rule.intact_first_peak) sin_chi = magnitude(chi_turns) < 0.25F ? splat(1) : sin_chi;
    if (source.rule.only_flip_phases) {
      sin_chi = sin_chi < 0 ? splat(-1) : splat(1);
      envelope = splat(t.ctf.scale);
    }
  }
  const Floats c = envelope * sin_chi;
  if (Plain || t.side_band == 0) {
    if (Plain || !source.optics->premultiplied) samples.gain *= source.rule.phase_flipped ? magnitude(c) : c;
    samples.weight *= c * c;
    return;
  }
  const auto wavelength_angstrom = static_cast<float>(source.optics->wavelength_angstrom);
  const Floats coherence =
      ball_transform(3.14159265359F * wavelength_angstrom * source.rule.mask_diameter_angstrom * k2);
  samples.value = times(samples.value, sin_chi, t.side_band * cosine(chi_turns));
  samples.weight *= 0.5F * envelope * envelope * (0.5F * (1 - coherence) + coherence * sin_chi * sin_chi);
  samples.gain *= 0.5F * envelope;
  if (source.rule.phase_flipped) samples.gain = c < 0 ? -samples.gain : samples.gain;
}

}  // namespace recfourier::cpu::RECFOURIER_SIMD
