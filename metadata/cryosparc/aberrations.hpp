#pragma once

#include <array>

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

/// cryoSPARC's higher-order terms, in Å.
struct CsAberrations {
  std::array<double, 2> shift{};
  std::array<double, 2> tilt{};
  std::array<double, 2> trefoil{};
  std::array<double, 4> tetrafoil{};
};

/// Sets the Zernike lists that give the same phases, or leaves a list empty if its terms are 0. Needs the voltage.
void set_zernike_terms(const CsAberrations& terms, Optics& optics);

}  // namespace recfourier::metadata
