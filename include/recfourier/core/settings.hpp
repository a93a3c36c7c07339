#pragma once

#include <optional>
#include <vector>

#include "recfourier/core/pose.hpp"

namespace recfourier {

enum class Method { least_squares, xmipp };

enum class CtfMode {
  none,
  weighted,    ///< --ctf: RELION's model, value c F with weight c².
  divided,     ///< --useCTF: Xmipp's model, each image divided by c.
  from_table,  ///< `weighted` if the table has CTF values, else `none`. A Plan knows no table, and takes it for `none`.
};

enum class Ewald { off, positive, negative };

/// Where the copies that symmetry makes of each image stand in a pair of sums.
enum class Copies {
  pending,   ///< Each image is there once, and the finish imposes the symmetry.
  inserted,  ///< Each copy was inserted like an image.
  imposed,   ///< The finish's first step has been taken. Such sums take no more images.
};

struct BlobShape {
  double radius_voxels = 0;
  int order = 0;
  double alpha = 0;
  bool operator==(const BlobShape&) const = default;
};

/// Those of least_squares. Files of format version 1 were made with the first.
inline constexpr BlobShape kDefaultBlob{1.5, 0, 7};
inline constexpr BlobShape kFirstDefaultBlob{1.5, 0, 9.4};

/// With less grid padding the normal operator wraps around, and steps make the map worse.
inline constexpr double kLeastPaddingToRefine = 1.5;

struct Helix {
  double twist_deg = 0;
  double rise_angstrom = 0;
  int count = 1;
  bool operator==(const Helix&) const = default;
};

/// The choices that define a map. docs/method.md says what each does. A Plan resets those that the others leave
/// without effect, and says so.
struct Settings {
  Method method = Method::least_squares;
  double image_padding = 2;
  double grid_padding = 2;
  /// Cycles per pixel of the first optics group, where 0.5 to 1 counts as 0.5. Above 1 it is a resolution in angstroms,
  /// except under Xmipp's names.
  double max_resolution_per_px = 0.5;
  std::optional<BlobShape> blob{};  ///< Else the method's own.
  bool fast = false;
  int refine_steps = 20;  ///< At most.
  CtfMode ctf = CtfMode::from_table;
  bool phase_flipped = false;
  double min_ctf = 0.01;
  bool invert_contrast = false;
  std::vector<Matrix3> operators{kIdentity3};  ///< A whole point group. A run makes them from Options::symmetry.
  std::optional<Helix> helix{};
  Ewald ewald = Ewald::off;
  double mask_diameter_angstrom = 0;  ///< The particle's, for `ewald`. 0 is the width of the box.
  int box = 0;                        ///< The map's. 0 is the first optics group's box.
  Copies copies = Copies::pending;    ///< No option: a run and its plan choose it.
  // These two change CtfMode::weighted, without `ewald`.
  bool only_flip_phases = false;   ///< The CTF's sign takes the place of sin χ and its envelopes.
  bool intact_first_peak = false;  ///< sin χ is 1 where |χ| < π/2.
};

/// Throws UsageError, naming the option, for values that are wrong whatever the images are.
void check_settings(const Settings& settings);

}  // namespace recfourier
