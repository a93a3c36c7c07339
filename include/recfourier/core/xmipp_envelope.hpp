#pragma once

#include <cmath>

#include "recfourier/core/grid.hpp"
#include "recfourier/core/particle.hpp"

namespace recfourier {

/// The parts of Xmipp's CTF that RELION's lacks (docs/method.md), in float32 or float64. k is in 1/Å.
template <class Real>
struct XmippEnvelope {
  Real gain;                 ///< K²
  Real chromatic_angstrom2;  ///< That term is exp(-(this · k²)²).
  Real cone_rad;             ///< π β
  Real along_angstrom2;      ///< π λ dz
  Real across_angstrom;      ///< π dr
  Real floor[3];             ///< R₀, R₁ and R₂.
  Real plate_angstrom2;      ///< 1 / 2r², or 0 if the phase shift is ignored.

  /// K² max(0, E). `slope` is Cs λ² k⁴ - Δ k².
  RECFOURIER_SHARED Real value(Real k2, Real slope) const {
    const Real k = std::sqrt(k2);
    const Real chromatic = chromatic_angstrom2 * k2;
    const Real cone = k2 > 0 ? cone_rad * slope / k : 0;
    const Real drift = across_angstrom * k;
    Real e = chromatic == 0 && cone == 0 ? 1 : std::exp(-chromatic * chromatic - cone * cone);
    if (along_angstrom2 != 0) e *= bessel_j0(along_angstrom2 * k2);
    if (drift != 0) e *= std::sin(drift) / drift;
    e += floor[0] + floor[1] * k + floor[2] * k2;
    return e > 0 ? gain * e : 0;
  }

  /// The share of the phase shift that acts at k.
  RECFOURIER_SHARED Real plate_share(Real k2) const {
    return plate_angstrom2 == 0 ? 0 : -std::expm1(-k2 * plate_angstrom2);
  }

 private:
  RECFOURIER_SHARED static float bessel_j0(float x) { return j0f(x); }
  RECFOURIER_SHARED static double bessel_j0(double x) { return j0(x); }
};

template <class Real>
XmippEnvelope<Real> xmipp_envelope(const Optics& optics);

}  // namespace recfourier
