#pragma once

// Comparing two maps. Both must have the same box, or Error is thrown. No result depends on `threads`.

#include <cstddef>
#include <limits>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/volume.hpp"

namespace recfourier {

/// The threshold for two independent half maps (Rosenthal and Henderson, 2003).
inline constexpr double kHalfMapThreshold = 0.143;

inline constexpr int kEveryShell = std::numeric_limits<int>::max();

/// The shells in which a curve's crossing is looked for.
struct ShellRange {
  int first = 1;  ///< A dip before it is chance, since the halves are not yet known to share a signal.
  int last = kEveryShell;
};

struct FscCurve {
  int box = 0;
  double voxel_angstrom = 1;
  /// For shells round(|k|) = 0 to box / 2. As RELION's, it counts each stored voxel of the half transform once, and is
  /// 1 in shell 0. It is 0 in a shell where either map has no power.
  std::vector<double> correlation{};
  int last_shell = kEveryShell;  ///< The last that holds data. What the maps share beyond it has leaked there.
  int copies = 1;                ///< That symmetry has made of each image. Noise then correlates by more.

  double frequency_per_angstrom(double shell) const { return shell / (box * voxel_angstrom); }
};

/// A cut through density is the same in both halves, and correlates at every frequency. So such maps are compared
/// under a Hann window along each axis.
enum class Faces { kept, faded };

/// Unmasked, and 0 beyond `last_shell`. The curve takes the voxel size of `a`. It needs two more volumes of memory
/// while it runs.
FscCurve fourier_shell_correlation(const Volume& a, const Volume& b, int threads = 1, Faces faces = Faces::kept,
                                   int last_shell = kEveryShell);

/// Whether the halves share density on the faces of their box, as when a crop cuts through the particle.
bool faces_cut_density(const Volume& half1, const Volume& half2, int threads);
/// `faded` if they do, and that is seen to raise their FSC.
Faces faces_for(const Volume& half1, const Volume& half2, int threads = 1, int last_shell = kEveryShell);

struct Resolution {
  double angstrom = 0;     ///< Infinite if the first shell is already below the threshold.
  bool crossed = false;    ///< False if the curve never falls below the threshold: `angstrom` is then the last shell's.
  bool cut_short = false;  ///< That last shell is short of the sampling limit.
};

/// Where the curve first falls below `threshold`, interpolated between shells. Shell 0, the mean, is left out.
Resolution resolution_at(const FscCurve& curve, double threshold = kHalfMapThreshold, int first_shell = 1);
/// The last shell before the curve first falls below `threshold`. It is shells.first - 1 if that one is below.
int last_shell_above(std::span<const double> correlation, double threshold = kHalfMapThreshold, ShellRange shells = {});
/// If shells, pooled, correlate far better than noise can: where the run above 0.143 begins that does most to that.
std::optional<int> first_shell_of_signal(const FscCurve& unmasked);
inline bool shares_signal(const FscCurve& unmasked) { return first_shell_of_signal(unmasked).has_value(); }
/// resolution_at() from that shell on, and infinite unless the halves share a signal.
Resolution half_map_resolution(const FscCurve& unmasked);
/// "dips below 0.143 at ...", with both crossings, if the curve does so and recovers. A mask leaves only
/// `independent_share` of a shell's values independent.
std::optional<std::string> describe_dip(const FscCurve& curve, int first_shell, double independent_share = 1);
/// For people: "3.21 Å", "2.00 Å (the sampling limit)" or "none (the maps do not correlate)".
std::string to_string(const Resolution& resolution);

/// Measured inside the sphere of radius box / 2 - 1, beyond which projections do not determine a map.
struct MapError {
  double relative = 0;  ///< |map - reference| / |reference|, on the grey scale as it is.
  double scale = 1;     ///< The least-squares fit map = scale · reference + offset.
  double offset = 0;
  double fitted = 0;  ///< `relative` for (map - offset) / scale.
};

/// A ratio with a zero divisor is infinite, or 0 if its dividend is zero too. A mask takes the sphere's place, and
/// multiplies both maps and the offset.
MapError map_error(const Volume& map, const Volume& reference, int threads = 1, const Volume* mask = nullptr);

}  // namespace recfourier
