#pragma once

#include <string>
#include <vector>

#include "recfourier/core/volume.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// The hand, box and label that the options give to maps, be they a plan's or given half maps.
class MapFrame {
 public:
  /// Throws UsageError for a crop that is larger than those maps.
  MapFrame(const Options& options, int source_box, double source_voxel_angstrom, double voxel_angstrom);

  int source_box() const { return source_box_; }
  double source_voxel_angstrom() const { return source_voxel_angstrom_; }
  int box() const { return box_; }
  double voxel_angstrom() const { return voxel_angstrom_; }
  bool crops() const { return box_ < source_box_; }
  /// False if apply() only relabels.
  bool moves_voxels() const { return box_ != source_box_ || flip_hand_; }
  /// How it moves them, such as "mirrored along z".
  std::vector<std::string> steps() const;

  Volume apply(Volume map) const;

 private:
  int source_box_;
  double source_voxel_angstrom_;
  int box_;
  double voxel_angstrom_;
  bool flip_hand_;
  int threads_;
};

}  // namespace recfourier
