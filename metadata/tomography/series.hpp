#pragma once

// A tilt series, and how a particle appears in its images (docs/tomography.md).

#include <cstdint>
#include <optional>
#include <string>
#include <vector>

#include "metadata/tomography/deformation.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/io/stack.hpp"

namespace recfourier::metadata::tomography {

struct Tilt {
  Matrix3 matrix{};               ///< R, from the tomogram's axes to the image's, as the table states it.
  Vector2 offset_px{};            ///< t, which with Series::from_angles still lacks the image's centre.
  ParticleCtf ctf{};              ///< At the tomogram's centre.
  double dose_per_angstrom2 = 0;  ///< Electrons, before this image.
  std::vector<double> deformation{};
  std::string file{};  ///< As the table names it.
  std::uint32_t slice = 0;

  /// Set by Tomograms::open_images().
  io::ImageRef image{};
  Vector2 image_px{};

  /// About the tomogram's y axis.
  double angle_deg() const;
};

struct Series {
  std::string name;
  std::string place;       ///< For messages: "tomograms.star, row 2, line 17, series 'TS_02'".
  std::string tilts_file;  ///< The table that lists its tilts.
  std::string problem{};   ///< Why it cannot be used, with its place. That matters only if it has particles.

  Optics optics{};    ///< The microscope, and the tilt images' pixel size.
  Vector3 size_px{};  ///< 0 unless it is stated, so that positions then count from the centre.
  bool states_size = false;
  double hand = 1;
  double defocus_slope = 1;
  double bfactor_per_dose = 0;   ///< If it is above 0, it stands in for the usual dose weight.
  bool from_angles = false;      ///< RELION 5's five numbers for each tilt, not a matrix.
  double largest_angle_deg = 0;  ///< Of those, as the table states them.
  bool states_phase_shifts = false;
  bool in_one_stack = false;
  std::optional<Deformation> deformation{};
  std::vector<Tilt> tilts{};

  /// Warp writes matrices without a translation, so they cannot locate a particle in an image.
  bool is_from_warp() const;
  /// For messages: "tilt_series/TS_02.star, series 'TS_02', row 7".
  std::string place_of(std::size_t tilt) const;

  /// Where a point of the tomogram lies in a tilt's image, both in pixels from the corner.
  Vector2 project_px(const Tilt& tilt, const Vector3& position_px) const;
  /// What a point of the tomogram adds to a tilt's defocus if the hand is +1.
  double depth_angstrom(const Tilt& tilt, const Vector3& position_px) const;
  /// Gives `particle` the pose, CTF and dose that it has in a tilt. `pose` takes the map to the tomogram.
  void view(const Tilt& tilt, const Vector3& position_px, const Matrix3& pose, Particle& particle) const;
};

/// Rz(z) Ry(y) Rx(x), of right-handed turns.
Matrix3 tilt_matrix(double x_deg, double y_deg, double z_deg);

/// How far the first two rows are from being orthogonal and equally long, as a fraction. NaN for rows of zeros.
double shear_of(const Matrix3& matrix);

}  // namespace recfourier::metadata::tomography
