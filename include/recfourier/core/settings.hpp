#pragma once

#include <optional>
#include <vector>

#include "recfourier/core/pose.hpp"

namespace recfourier {

enum class Method { least_squares, xmipp };

enum class CtfMode {
  none,
  weighted,  ///< --ctf: RELION's model, value c F with weight c².
  divided,   ///< --useCTF: Xmipp's model, each image divided by c.
};

enum class Ewald { off, positive, negative };

struct BlobShape {
  double radius_voxels = 0;
  int order = 0;
  double alpha = 0;
  bool operator==(const BlobShape&) const = default;
};

struct Helix {
  double twist_deg = 0;
  double rise_angstrom = 0;
  int count = 1;
  bool operator==(const Helix&) const = default;
};

/// The choices that define a map. docs/method.md says what each does.
struct Settings {
  Method method = Method::least_squares;
  double image_padding = 2;
  double grid_padding = 2;
  double max_resolution_per_px = 0.5;  ///< Cycles per pixel of the first optics group. Above 0.5 counts as 0.5.
  std::optional<BlobShape> blob{};     ///< Else the method's own.
  bool fast = false;
  int refine_steps = 2;
  CtfMode ctf = CtfMode::none;
  bool phase_flipped = false;
  double min_ctf = 0.01;
  bool invert_contrast = false;
  std::vector<Matrix3> symmetry{kIdentity3};  ///< A whole group.
  std::optional<Helix> helix{};
  Ewald ewald = Ewald::off;
  double mask_diameter_angstrom = 0;  ///< The particle's, for `ewald`. 0 is the width of the box.
  int map_box = 0;                    ///< 0 is the first optics group's box.
};

/// Throws UsageError, naming the option, for values that are wrong whatever the images are.
void validate(const Settings& settings);

}  // namespace recfourier
