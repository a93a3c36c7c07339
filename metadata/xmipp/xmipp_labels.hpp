#pragma once

#include <array>
#include <string_view>

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

struct XmippTermLabel {
  std::string_view label;
  std::string_view alias;
  double XmippCtfTerms::*member;
};

/// The columns of the terms that only Xmipp's CTF model has. ctfK varies by particle, so it goes to ParticleCtf::scale.
inline constexpr std::array<XmippTermLabel, 10> kXmippTermLabels{{
    {"ctfChromaticAberration", "CTF_Chromatic_aberration", &XmippCtfTerms::chromatic_aberration_mm},
    {"ctfEnergyLoss", "CTF_Energy_loss", &XmippCtfTerms::energy_loss_ev},
    {"ctfLensStability", "CTF_Lens_stability", &XmippCtfTerms::lens_stability},
    {"ctfConvergenceCone", "CTF_Convergence_cone", &XmippCtfTerms::convergence_cone_rad},
    {"ctfLongitudinalDisplacement", "CTF_Longitudinal_displacement",
     &XmippCtfTerms::longitudinal_displacement_angstrom},
    {"ctfTransversalDisplacement", "CTF_Transversal_displacement", &XmippCtfTerms::transversal_displacement_angstrom},
    {"ctfEnvR0", "", &XmippCtfTerms::envelope_r0},
    {"ctfEnvR1", "", &XmippCtfTerms::envelope_r1_angstrom},
    {"ctfEnvR2", "", &XmippCtfTerms::envelope_r2_angstrom2},
    {"ctfVPPRadius", "", &XmippCtfTerms::phase_plate_radius_per_angstrom},
}};

}  // namespace recfourier::metadata
