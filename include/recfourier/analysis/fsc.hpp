#pragma once

// Comparing two maps. Both must have the same box, or Error is thrown. No result depends on `threads`.

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/volume.hpp"

namespace recfourier {

/// The threshold for two independent half maps (Rosenthal and Henderson, 2003).
inline constexpr double kHalfMapThreshold = 0.143;

struct FscCurve {
  int box = 0;
  double voxel_angstrom = 1;
  /// For shells round(|k|) = 0 to box / 2. As RELION's, it counts each stored voxel of the half transform once, and is
  /// 1 in shell 0. It is 0 in a shell where either map has no power.
  std::vector<double> correlation{};

  double frequency_per_angstrom(double shell) const { return shell / (box * voxel_angstrom); }
};

/// A cut through density is the same in both halves, and correlates at every frequency. So such maps are compared
/// under a Hann window along each axis.
enum class Faces { kept, faded };

/// Unmasked. The curve takes the voxel size of `a`. It needs two more volumes of memory while it runs.
FscCurve fourier_shell_correlation(const Volume& a, const Volume& b, int threads = 1, Faces faces = Faces::kept);

/// Whether the halves share density on the faces of their box, as when a crop cuts through the particle.
bool faces_cut_density(const Volume& half1, const Volume& half2);

struct Resolution {
  double angstrom = 0;   ///< Infinite if shell 1 is already below the threshold.
  bool crossed = false;  ///< False if the curve never falls below the threshold: `angstrom` is then the last shell's.
};

/// Where the curve first falls below `threshold`, interpolated between shells. Shell 0, the mean, is left out.
Resolution resolution_at(const FscCurve& curve, double threshold = kHalfMapThreshold);
/// The last shell before the curve first falls below `threshold`. It is 0 if shell 1 is below.
int last_shell_above(std::span<const double> correlation, double threshold = kHalfMapThreshold);
/// Whether some shell before the crossing correlates far better than noise can.
bool shares_signal(const FscCurve& unmasked);
/// resolution_at(), but infinite unless the halves share a signal.
Resolution half_map_resolution(const FscCurve& unmasked);
/// For people: "3.21 Å", "2.00 Å (the sampling limit)" or "none (the maps do not correlate)".
std::string to_string(const Resolution& resolution);

/// Measured inside the sphere of radius box / 2 - 1, beyond which projections do not determine a map.
struct MapError {
  double relative = 0;  ///< |map - reference| / |reference|, on the grey scale as it is.
  double scale = 1;     ///< The least-squares fit map = scale · reference + offset.
  double offset = 0;
  double fitted = 0;  ///< `relative` for (map - offset) / scale.
};

/// A ratio with a zero divisor is infinite, or 0 if its dividend is zero too.
MapError map_error(const Volume& map, const Volume& reference, int threads = 1);

}  // namespace recfourier
