#pragma once

// How the particles and micrographs of a run fit its half maps. docs/audit.md defines each figure.

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <vector>

namespace recfourier::analysis {

/// The error of a scale that could not be measured.
inline constexpr float kUnknownScaleError = 999;

struct ParticleFit {
  std::uint32_t row = 0;  ///< From 1, through all the tables. Of a flat table of tilts, the particle's first.
  float scale = 1;        ///< How much of its half map's projection the image holds. The mean of a class is 1.
  float scale_error = kUnknownScaleError;
  float noise = 1;  ///< The root mean square of the rest. The median of a class is 1.
};

/// Junk has a scale of 0 and a sound particle one of 1, or more where there is much junk.
inline constexpr double kLowScale = 0.4;

struct ScaleSummary {
  std::size_t measured = 0;
  std::size_t low = 0;     ///< Below kLowScale.
  double usual_error = 0;  ///< The median.

  double low_share() const { return static_cast<double>(low) / static_cast<double>(measured); }
  /// Whether a sound particle is two errors above kLowScale.
  bool tells_particles_apart() const { return 2 * usual_error <= 1 - kLowScale; }
};

ScaleSummary summarize_scales(std::span<const ParticleFit> particles);

/// Or a tilt series.
struct MicrographFit {
  std::string name;
  std::size_t particles = 0;
  double scale = 0;
  double coarse_scale = 0;
  double fine_scale = 0;
  double noise = 0;
  std::optional<double> ice_ring{};  ///< The highest peak of its noise spectrum beyond 6 Å, over the level beside it.
  std::optional<double> ice_ring_angstrom{};
  std::string verdict{};  ///< "sound", or some of "weak", "blurred" and "ice" with "+" between them.

  bool is_sound() const { return verdict == "sound"; }
};

/// A particle's image beside its projection, both made small and smooth.
struct FitExample {
  std::string name;
  float scale = 0;
  int box = 0;
  std::vector<float> image{};
  std::vector<float> projection{};
};

struct AuditFindings {
  std::vector<ParticleFit> particles{};      ///< Those that were used, in the table's order.
  std::vector<MicrographFit> micrographs{};  ///< The worst first.
  bool of_tilt_series = false;
  /// The fine scale is from the first of these resolutions to the second, in the class with the most particles.
  double first_fine_angstrom = 0;
  double finest_angstrom = 0;
  std::vector<FitExample> worst{};  ///< Only for a report.
  std::vector<FitExample> best{};
};

}  // namespace recfourier::analysis
