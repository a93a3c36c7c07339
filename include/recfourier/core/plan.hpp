#pragma once

#include <cstdint>
#include <string>
#include <vector>

#include "recfourier/core/blob.hpp"
#include "recfourier/core/grid.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/core/settings.hpp"
#include "recfourier/core/symmetry.hpp"

namespace recfourier {

/// How the images of one box and pixel size meet the grid. Their frequencies p are in cycles per `padded_px`.
struct Frame {
  int box_px = 0;
  int padded_px = 0;
  double pixel_angstrom = 1;
  int radius_sq = 0;          ///< Samples with |p|² <= radius_sq
  int reach = 0;              ///< and |px|, |py| <= reach are kept.
  double spacing_voxels = 1;  ///< The distance between samples, on the grid.
  double value_scale = 1;     ///< Multiplies F: ratios of pixel sizes, and the sign of the contrast.
  double weight_scale = 1;    ///< Multiplies y and w, so that images of every frame count the same.
  std::uint32_t batch_frame = 0;

  /// The frequency of p = 1.
  double step_per_angstrom() const { return 1 / (padded_px * pixel_angstrom); }
};

/// Checked settings and everything that follows from them. It does not change during a run.
class Plan {
 public:
  /// The map takes the box and pixel size of optics[0]. Throws UsageError or Error for what cannot work.
  Plan(Settings settings, std::vector<Optics> optics);

  /// With its defaults resolved: blob, box and Ewald's mask_diameter_angstrom are set, what has no effect is reset, and
  /// refine_steps and copies are what will run.
  const Settings& settings() const { return settings_; }
  const std::vector<Optics>& optics() const { return optics_; }
  const Blob& blob() const { return blob_; }
  const SymmetrySplit& symmetry() const { return symmetry_; }
  /// Whether the sums pass through the second blob, or have done so, for copies that do not lie on the grid.
  bool regrids() const;
  /// Whether the finish has yet to do that.
  bool imposes() const { return regrids() && settings_.copies == Copies::pending; }

  int map_box() const { return settings_.box; }
  double voxel_angstrom() const { return voxel_angstrom_; }
  Grid grid() const { return grid_; }
  /// R, the resolution limit on the grid.
  double radius_voxels() const { return radius_voxels_; }

  const std::vector<Frame>& frames() const { return frames_; }
  std::uint32_t frame_index(std::uint32_t optics_group) const { return frame_of_optics_.at(optics_group); }
  const Frame& frame_of(std::uint32_t optics_group) const { return frames_[frame_index(optics_group)]; }
  /// Images of one box and about one pixel size go in the same batches, laid out for the frame with the most samples.
  const Frame& batch_frame_of(std::uint32_t optics_group) const { return frames_[frame_of(optics_group).batch_frame]; }
  /// Those frames, and whether any serves others than itself.
  std::vector<Frame> batch_frames() const;
  bool shares_batch_frames() const { return batch_frames().size() < frames_.size(); }

  /// (The mean MTF of all groups) / (this group's), or 1 if it has no curve.
  double mtf_gain(std::uint32_t optics_group, double frequency_per_angstrom) const;

  /// The settings that it switched off, and what else the user should know of them.
  const std::vector<std::string>& notices() const { return notices_; }

 private:
  void check_blob();
  void add_frames();
  void choose_batch_frames();

  std::vector<std::string> notices_;  ///< First, since resolving the settings adds to it.
  Settings settings_;
  std::vector<Optics> optics_;
  Blob blob_;
  SymmetrySplit symmetry_;
  double voxel_angstrom_ = 1;
  Grid grid_;
  double radius_voxels_ = 0;
  std::vector<Frame> frames_;
  std::vector<std::uint32_t> frame_of_optics_;
};

}  // namespace recfourier
