#pragma once

#include <span>
#include <vector>

#include "plugin/pipeline/maps/map_frame.hpp"
#include "recfourier/analysis/report.hpp"
#include "recfourier/core/backend.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// What the options make of the plan's maps once they are finished: their box, hand, label and filter.
class MapForm {
 public:
  /// Reads the curve of --fsc. Throws UsageError or Error for what does not suit the plan's maps.
  MapForm(const Options& options, const Plan& plan);

  const MapFrame& frame() const { return frame_; }
  int box() const { return frame_.box(); }
  double voxel_angstrom() const { return frame_.voxel_angstrom(); }
  /// False if apply() only relabels.
  bool changes_voxels() const { return frame_.moves_voxels() || density_scale_ != 1; }
  /// One line, or none if the maps stay as they are.
  report::Facts facts() const;

  Volume apply(Volume map) const;

  /// The last shell of these sums' map that holds samples, or kEveryShell. Coarse pixels can end them before the plan
  /// does.
  int last_shell(Finisher& backend, std::span<const int> sums) const;
  /// That symmetry makes of each image.
  int copies() const { return copies_; }
  /// Whether an option may have put density on the faces of the box.
  bool moves_faces() const { return frame_.crops() || is_recentred_; }

  /// From the shells of the maps that apply() gives to those that FinishRequest::regularizing_fsc takes.
  std::vector<double> on_plan_shells(std::span<const double> fsc) const;
  /// That of --fsc, for a FinishRequest. Empty without the option.
  const std::vector<double>& given_filter() const { return given_filter_; }

 private:
  void read_filter(const std::string& path);

  Grid grid_;
  double radius_voxels_;
  double spread_voxels_;  ///< How far a sample reaches on the grid.
  int copies_;
  MapFrame frame_;
  bool is_recentred_;
  float density_scale_;
  std::vector<double> given_filter_;
};

}  // namespace recfourier
