#pragma once

// The mask of --mask. It may be in the frame of the maps that are written, or in the input's, as a refinement's is.

#include <string>

#include "plugin/pipeline/input/given_map.hpp"
#include "plugin/pipeline/maps/map_frame.hpp"
#include "recfourier/core/particle.hpp"

namespace recfourier {

/// For maps of this size alone. Throws Error for a mask that does not suit them.
Volume read_mask_for(GivenMap mask, int box, double voxel_angstrom);

class GivenMask {
 public:
  GivenMask() = default;
  /// `input` has the box and the pixel of the images, or of given half maps. Throws Error for a mask that does not suit
  /// the maps, and looks at its size before it reads its voxels.
  GivenMask(const Options& options, const MapFrame& frame, const Optics& input);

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
  std::string input_;    ///< Whose frame it is moved from.
  bool is_recentred_ = false;
};

}  // namespace recfourier
