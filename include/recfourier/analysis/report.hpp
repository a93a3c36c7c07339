#pragma once

// The page of --report. All strings are plain text: nothing in them is taken as markup.

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recfourier/analysis/audit/findings.hpp"
#include "recfourier/analysis/fsc.hpp"
#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/backend.hpp"
#include "recfourier/core/pose.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::report {

/// Counts viewing directions in cells of equal area, as the table gives them (before symmetry).
class ViewHistogram {
 public:
  static constexpr int kRotBins = 36;
  static constexpr int kTiltBins = 18;  ///< Even in cos(tilt).

  void add(const EulerAngles& angles);
  std::size_t count(int rot_bin, int tilt_bin) const { return counts_.at(tilt_bin * kRotBins + rot_bin); }
  std::size_t total() const { return total_; }

 private:
  std::array<std::size_t, std::size_t{kRotBins} * kTiltBins> counts_{};
  std::size_t total_ = 0;
};

/// Square, with the lowest row first.
using Picture = std::vector<float>;

/// What the page shows of a volume. It is small, so the volume need not be kept.
struct MapPictures {
  int box = 0;
  double voxel_angstrom = 1;
  Statistics statistics{};
  std::array<std::string, 3> slice_png{};  ///< Across z, y and x.
  std::array<std::string, 3> projection_png{};
  /// The same, binned further and not yet on a grey scale, which they will share with the other classes'.
  std::array<Picture, 3> small_slices{};
  std::array<Picture, 3> small_projections{};
};

MapPictures take_pictures(const Volume& volume, int threads = 1);

/// What the page shows of a validation. A picture is empty where its volume is.
struct ValidationPictures {
  analysis::Findings findings{};
  std::array<std::string, 3> sharpened_png{};  ///< Central slices, across z, y and x.
  std::array<std::string, 3> mask_outline{};   ///< SVG paths over them, in voxels from the top left corner.
  std::array<std::string, 3> local_resolution_png{};
};

ValidationPictures take_pictures(const analysis::Validation& validation, int threads = 1);

/// The one map of a run, or one class.
struct MapSection {
  std::string title{};  ///< Such as "Class 2". Empty for a run's only map.
  std::string file{};
  MapPictures pictures{};
  std::optional<FscCurve> fsc{};  ///< Between its half maps.
  ViewHistogram views{};          ///< Empty when there are no particles to show, as in a merge.
  std::optional<ValidationPictures> validation{};
};

/// Names and values, in the order to show.
using Facts = std::vector<std::pair<std::string, std::string>>;

struct Report {
  std::string version{};  ///< The program's.
  std::string input{};
  Facts summary{};  ///< What was read and applied: particles, symmetry, CTF, backend and the like.
  Facts options{};  ///< The options in effect. A flag has an empty value.
  std::vector<MapSection> maps{};
  std::vector<std::string> notices{};
  std::vector<StageTime> timings{};
  double total_seconds = 0;
  std::vector<std::string> warnings{};  ///< They head the page. Without the word "Warning:".
  std::shared_ptr<const analysis::AuditFindings> audit{};
};

/// One UTF-8 page that needs no other file and runs no script.
std::string to_html(const Report& report);

}  // namespace recfourier::report
