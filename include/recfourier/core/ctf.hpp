#pragma once

// The contrast transfer function in float64, written as docs/method.md has it. Frequencies are in 1/Å.

#include <span>

#include "recfourier/core/particle.hpp"

namespace recfourier {

struct Frequency {
  double x_per_angstrom = 0;
  double y_per_angstrom = 0;
};

double wavelength_angstrom(double voltage_kv);

/// M k, which every function below takes in place of k.
Frequency magnified(const Optics& optics, Frequency k);

/// RELION's χ, with the phase shift and the even Zernike terms.
double relion_chi_rad(const Optics& optics, const ParticleCtf& ctf, Frequency k);
/// S exp(-B k² / 4). RELION's CTF is this times sin χ.
double relion_envelope(const ParticleCtf& ctf, Frequency k);
/// The share of the signal that is left after a dose in electrons, by Grant and Grigorieff's critical exposure.
double dose_weight(double dose_per_angstrom2, Frequency k);
/// Θ, from the beam tilt and the odd Zernike terms. It is undone by multiplying by exp(-iΘ).
double odd_phase_rad(const Optics& optics, Frequency k);

double xmipp_ctf(const Optics& optics, const ParticleCtf& ctf, Frequency k);

/// The coefficient of ρ^(n - 2s) in Zernike's radial polynomial R(n, |m|).
double zernike_radial_coefficient(int n, int m, int s);

}  // namespace recfourier
