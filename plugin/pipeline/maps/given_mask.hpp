#pragma once

// The mask of --mask. It may be in the frame of the maps that are written, or in the table's, as a refinement's is.

#include <string>

#include "plugin/pipeline/maps/map_form.hpp"
#include "recfourier/core/observer.hpp"

namespace recfourier {

class GivenMask {
 public:
  GivenMask() = default;
  /// For half maps that were read from files, whose headers state `stated_voxel_angstrom`. Both throw Error for a mask
  /// that does not suit the maps, and look at its size before they read its voxels.
  GivenMask(const std::string& name, int box, double voxel_angstrom, double stated_voxel_angstrom);
  GivenMask(const Options& options, const Plan& plan, const MapForm& form);

  struct Choice {
    const Volume* mask = nullptr;  ///< Null without --mask.
    bool is_moved = false;
    std::string notice{};
  };
  /// Where the mask's size suits both frames, the density of the halves decides.
  Choice for_halves(const Volume& half1, const Volume& half2) const;

 private:
  std::string name_;
  Volume as_given_;  ///< Either has box 0 if the mask cannot be meant in that way.
  Volume moved_;
  std::string options_;  ///< Those that move it.
  bool is_recentred_ = false;
};

}  // namespace recfourier
