#pragma once

#include <array>
#include <compare>
#include <cstdint>
#include <vector>

#include "recfourier/core/pose.hpp"

namespace recfourier {

/// The terms that only Xmipp's CTF model has, in the units of its columns.
struct XmippCtfTerms {
  double gain = 1;  ///< ctfK, which enters squared.
  double chromatic_aberration_mm = 0;
  double energy_loss_ev = 0;
  double lens_stability = 0;
  double convergence_cone_rad = 0;
  double longitudinal_displacement_angstrom = 0;
  double transversal_displacement_angstrom = 0;
  double envelope_r0 = 0;
  double envelope_r1_angstrom = 0;
  double envelope_r2_angstrom2 = 0;
  double phase_plate_radius_per_angstrom = 0;  ///< Below 0.0005, Xmipp's model ignores the phase shift.
  auto operator<=>(const XmippCtfTerms&) const = default;
};

struct MtfPoint {
  double frequency_per_angstrom = 0;
  double value = 1;
  auto operator<=>(const MtfPoint&) const = default;
};

/// What a group of images has in common.
struct Optics {
  int box_px = 0;
  double pixel_angstrom = 1;
  double voltage_kv = 0;  ///< 0 when it is not stated.
  double spherical_aberration_mm = 0;
  double amplitude_contrast = 0;
  bool premultiplied = false;                       ///< The images were multiplied by their CTF.
  std::array<double, 4> magnification{1, 0, 0, 1};  ///< M00, M01, M10, M11: frequency k stands for M k.
  std::array<double, 2> beam_tilt_mrad{};
  std::vector<double> odd_zernike_rad{};  ///< In RELION's order.
  std::vector<double> even_zernike_rad{};
  std::vector<MtfPoint> mtf{};  ///< By rising frequency. Empty unless the groups' curves differ.
  XmippCtfTerms xmipp{};
  auto operator<=>(const Optics&) const = default;
};

/// The part of a CTF that differs between particles.
struct ParticleCtf {
  float defocus_u_angstrom = 0;  ///< Underfocus is positive.
  float defocus_v_angstrom = 0;
  float defocus_angle_deg = 0;  ///< The direction of U, from +x towards +y of the stored image.
  float phase_shift_rad = 0;
  float bfactor_angstrom2 = 0;
  float scale = 1;
  bool operator==(const ParticleCtf&) const = default;
};

/// One image's geometry and CTF, free of any file's conventions. A flip is already folded into the pose.
struct Particle {
  EulerAngles angles{};
  float shift_x_px = 0;  ///< The displacement that centres the stored image, in its own pixels.
  float shift_y_px = 0;
  float scale = 1;   ///< Xmipp's magnification. Positive.
  float weight = 1;  ///< Not negative.
  ParticleCtf ctf{};
  std::uint32_t optics = 0;  ///< Index of its optics group.
  std::uint32_t id = 0;      ///< The caller's name for it, which BadImage reports.
  std::uint32_t sum = 0;     ///< Which of a backend's pairs of sums it adds to: its half or class.
  /// The electrons that it had received before this image. With CtfMode::weighted, dose_weight() damps its CTF.
  float dose_per_angstrom2 = 0;
  bool operator==(const Particle&) const = default;
};

}  // namespace recfourier
