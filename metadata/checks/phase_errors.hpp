#pragma once

// How far a wrong value turns the CTF's phase at the sampling limit, k = 1 / (2 pixel).

#include <cmath>
#include <numbers>

#include "recfourier/core/ctf.hpp"

namespace recfourier::metadata {

/// It costs an eighth of the signal in the last shell, and far less in the others.
inline constexpr double kHarmlessPhaseRad = 0.5;

/// π λ Δ k².
inline double defocus_phase_rad(const Optics& optics, double defocus_angstrom) {
  return std::numbers::pi * wavelength_angstrom(optics.voltage_kv) * defocus_angstrom /
         std::pow(2 * optics.pixel_angstrom, 2);
}

/// π/2 Cs λ³ k⁴.
inline double aberration_phase_rad(const Optics& optics, double cs_mm) {
  return std::numbers::pi / 2 * cs_mm * 1e7 * std::pow(wavelength_angstrom(optics.voltage_kv), 3) /
         std::pow(2 * optics.pixel_angstrom, 4);
}

}  // namespace recfourier::metadata
