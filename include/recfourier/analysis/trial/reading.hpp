#pragma once

#include <cstdint>

namespace recfourier::trial {

enum class Angles : std::uint8_t {
  as_stated,
  inverted,
  psi_negated,
  rot_negated,
  exchanged,  ///< rot and psi.
  mirrored,   ///< The images' y runs the other way, for the shifts and the astigmatism too.
};

enum class Phases : std::uint8_t {
  as_stated,
  otherwise,  ///< Flipped if the plan says that they are not, and the other way round.
  no_ctf,
};

/// One way to understand a table. The default is the table as it stands, and the factors multiply its values.
struct Reading {
  Angles angles = Angles::as_stated;
  Phases phases = Phases::as_stated;
  float angle_factor = 1;
  float shift_factor = 1;
  float defocus_factor = 1;
  float defocus_angle_factor = 1;
  float phase_shift_factor = 1;
  float amplitude_contrast_factor = 1;
  float pixel_factor = 1;  ///< In the CTF alone.
  float odd_factor = 1;    ///< Of the antisymmetric aberrations.
  int curvature = 0;       ///< The sign of the Ewald sphere's, or 0 for flat slices.

  bool operator==(const Reading&) const = default;
};

}  // namespace recfourier::trial
