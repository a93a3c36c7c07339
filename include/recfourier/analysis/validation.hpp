#pragma once

// From two half maps to what a deposition needs. docs/validation.md defines each step. Curves hold shells 0 to box / 2.
// No result depends on the number of threads.

#include <cstddef>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/analysis/fsc.hpp"
#include "recfourier/core/allow.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/core/pose.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::analysis {

/// The directions from which the particles were seen.
struct Views {
  std::vector<Vector3> directions{};           ///< In the map's frame. Empty if they are not known.
  std::vector<Matrix3> operators{kIdentity3};  ///< The rotations that give their symmetry copies.
};

struct ValidationSettings {
  const Volume* mask = nullptr;                    ///< One that passed check_mask(), or null for the automatic mask.
  bool helix = false;                              ///< The automatic mask then keeps to the middle along z.
  std::optional<double> b_factor_angstrom_sq{};    ///< In place of the fit. A negative one sharpens.
  std::vector<MtfPoint> mtf{};                     ///< By rising frequency. Empty for none.
  std::optional<double> local_spacing_angstrom{};  ///< Between the windows of local resolution, if that is wanted.
  bool independent = true;  ///< False if the halves share images, so that their FSC means nothing.
  int threads = 1;
  std::function<void()> poll = [] {};  ///< Called between the long steps, on the caller's thread. It may throw.
  Faces faces = Faces::kept;           ///< For the FSCs.
  int last_shell = kEveryShell;        ///< The last that holds data. Every curve, fit, cone and window ends there.
  int copies = 1;                      ///< As in FscCurve.
  bool foreign_halves = false;         ///< Someone may have masked or filtered them, or given the full map for one.
  Allowed allowed{};                   ///< Check::halves gives such maps their figures all the same.
  std::optional<double> low_pass_angstrom{};  ///< Ends the sharpened map there, in place of the FSC's weights.
};

/// Each as FscCurve::correlation.
struct FscCurves {
  std::vector<double> unmasked{};
  std::vector<double> masked{};      ///< Empty without a mask.
  std::vector<double> randomized{};  ///< Empty also if `unmasked` never falls below 0.8.
  std::vector<double> corrected{};
  int randomized_from_shell = 0;
  bool uses_mask = false;  ///< False if there is none, or it does harm: `corrected` is then `unmasked`.
  ShellRange shells{};

  /// The last before `corrected` crosses.
  int resolved_shell() const { return last_shell_above(corrected, kHalfMapThreshold, shells); }
};

struct Line {
  double slope = 0;
  double intercept = 0;
  double correlation = 0;
};

/// Each shell's mean amplitude in the mean of the halves, after each step of the sharpening.
struct Guinier {
  std::vector<double> original{};
  std::vector<double> without_mtf{};  ///< Empty without an MTF.
  std::vector<double> weighted{};
  std::vector<double> sharpened{};
  std::optional<Line> fit{};  ///< ln(weighted) against frequency².
  int first_fitted_shell = 0;
  int last_fitted_shell = 0;
};

/// The FSC within 20° of an axis.
struct Cone {
  Vector3 axis{};
  double crossing_shell = 0;  ///< Where it falls below 0.143 for good, interpolated.
};

/// Inside the mask, in angstroms.
struct LocalSpread {
  double finest = 0;  ///< The 5th percentile.
  double median = 0;
  double coarsest = 0;  ///< The 95th.
};

struct ResLogPoint {
  std::size_t particles = 0;
  std::optional<double> resolution_angstrom{};
};

/// Resolution against the number of particles (Rosenthal and Henderson, 2003).
struct ResLog {
  std::vector<ResLogPoint> points{};
  std::optional<Line> fit{};                     ///< 1 / resolution² against ln(particles).
  std::optional<double> b_factor_angstrom_sq{};  ///< 2 / slope.
};

inline constexpr std::string_view kResLogCaveat =
    "The subsets reuse the poses of the whole set, which flatters the small ones.";

/// What is known of a map, without its volumes. A figure that could not be had is empty, and a remark says why.
struct Findings {
  int box = 0;
  double voxel_angstrom = 1;
  FscCurves fsc{};
  std::optional<Resolution> resolution{};  ///< From the corrected curve.
  std::optional<Resolution> unmasked_resolution{};
  double mask_share = 0;  ///< Of the box's voxels, above one half.
  Guinier guinier{};
  std::optional<double> b_factor_angstrom_sq{};  ///< The one that was applied.
  std::vector<Cone> cones{};
  std::optional<double> cfar{};
  std::optional<double> scf{};
  std::optional<LocalSpread> local_resolution{};
  std::optional<ResLog> reslog{};
  std::vector<std::string> warnings{};
  std::vector<std::string> notices{};

  double frequency_per_angstrom(double shell) const { return shell / (box * voxel_angstrom); }
};

/// A volume that could not be made, or was not asked for, has box 0.
struct Validation {
  Findings findings;
  Volume mask;
  Volume sharpened;
  Volume local_resolution;  ///< In angstroms, and 0 where no window reaches.
  Volume locally_filtered{};
};

/// The halves must have one box. The first gives the voxel size.
Validation validate_halves(const Volume& half1, const Volume& half2, const ValidationSettings& settings = {},
                           const Views& views = {});

/// The most memory that validate_halves() takes, with its result and without its arguments.
std::size_t validation_bytes(int box, double voxel_angstrom, const ValidationSettings& settings);

/// The resolution of other halves of the same map, under its mask if it has one. It takes less memory than the above.
std::optional<Resolution> resolution_under(const Volume& mask, const Volume& half1, const Volume& half2, int threads,
                                           Faces faces = Faces::kept, int last_shell = kEveryShell, int copies = 1);

/// Fits the points that have a resolution short of the sampling limit, and adds the result or a notice.
void add_reslog(Findings& findings, std::vector<ResLogPoint> points);

/// Throws UsageError unless windows this far apart are a voxel apart, and few enough to end in reasonable time.
void check_local_spacing(double spacing_angstrom, int box, double voxel_angstrom);

/// To the digits that headers keep.
bool same_voxel(double a_angstrom, double b_angstrom);

/// Throws Error, with the file's name, unless the mask suits maps of this box and voxel size.
void check_mask(const Volume& mask, const std::string& name, int box, double voxel_angstrom);

struct HalfSize {
  std::string name;
  int box = 0;
  double voxel_angstrom = 1;
};
// Both throw Error, with the files' names, unless these can be two halves of one map.
void check_half_sizes(const HalfSize& half1, const HalfSize& half2);
void check_halves(const Volume& half1, const std::string& name1, const Volume& half2, const std::string& name2);

}  // namespace recfourier::analysis
