#pragma once

#include <string>

#include "recfourier/core/observer.hpp"
#include "recfourier/core/volume.hpp"
#include "recfourier/plugin/subtract.hpp"

namespace recfourier {

/// The mask of --keep or --remove, and the part of the box that the new images show.
class Region {
 public:
  /// The mask's size has been checked. Throws Error unless it lies between 0 and 1, and UsageError for a crop that is
  /// larger than it.
  Region(const SubtractOptions& options, double voxel_angstrom);

  static const std::string& mask_name(const SubtractOptions& options);

  /// The point of --recenter. The mask's centre of mass is rounded to whole voxels, so that the mask moves unchanged.
  const std::optional<Vector3>& centre_angstrom() const { return centre_angstrom_; }
  /// The mask in the frame of the new images. It has box 0 if that is the table's.
  const Volume& moved_mask() const { return moved_; }

  Volume removed_part(const Volume& map) const { return part(map, !keeps_); }
  Volume kept_part(const Volume& map) const { return part(map, keeps_); }

  /// One line for the summary.
  std::string description() const;
  void remark(Observer& observer) const;

 private:
  Volume part(const Volume& map, bool inside) const;

  std::string name_;
  bool keeps_;
  int threads_;
  Volume mask_;
  std::optional<Vector3> centre_angstrom_;
  Volume moved_;
};

}  // namespace recfourier
