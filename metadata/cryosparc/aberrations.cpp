#include "metadata/cryosparc/aberrations.hpp"

#include <algorithm>
#include <numbers>
#include <vector>

#include "recfourier/core/ctf.hpp"

namespace recfourier::metadata {

// With θ the direction of k, and S, B, T and A the four terms:
//   odd  = 2π S·k − 2π λ² k² B·k − (2π/3) λ² k³ (T₀ cos 3θ + T₁ sin 3θ)
//   even = 2π λ³ k⁴ (A₀ cos 2θ + A₁ sin 2θ) + (π/2) λ³ k⁴ (A₂ cos 4θ + A₃ sin 4θ)
// Zernike's polynomials are 3k³ − 2k for coma and 4k⁴ − 3k² for A₀ and A₁, so lower terms take back their surplus.
void set_zernike_terms(const CsAberrations& terms, Optics& optics) {
  using std::numbers::pi;
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double cubic = -2 * pi / 3 * lambda * lambda;
  const double quartic = pi / 2 * lambda * lambda * lambda;
  const auto linear = [&](int axis) { return 2 * pi * terms.shift[axis] + 2 * cubic * terms.tilt[axis]; };
  const auto& a = terms.tetrafoil;
  const auto unless_zero = [](const std::vector<double>& list) {
    return std::ranges::count(list, 0.0) == std::ssize(list) ? std::vector<double>() : list;
  };
  optics.odd_zernike_rad = unless_zero({linear(1), linear(0), cubic * terms.trefoil[1], cubic * terms.tilt[1],
                                        cubic * terms.tilt[0], cubic * terms.trefoil[0]});
  optics.even_zernike_rad = unless_zero({0, 3 * quartic * a[1], 0, 3 * quartic * a[0], quartic * a[3], quartic * a[1],
                                         0, quartic * a[0], quartic * a[2]});
}

}  // namespace recfourier::metadata
