#pragma once

// One map against another, for the compare command and for Python.

#include <optional>
#include <string>
#include <vector>

#include "plugin/compare/difference.hpp"
#include "plugin/pipeline/input/given_map.hpp"
#include "recfourier/analysis/fsc.hpp"

namespace recfourier {

struct MapsToCompare {
  GivenMap map{};
  GivenMap reference{};
  GivenMap mask{};  ///< Without a name if there is none.
  bool makes_difference = false;
  std::string difference_file{};  ///< It implies makes_difference.
  int threads = 1;
};

/// With a mask, every figure is of the masked maps.
struct Comparison {
  MapError error{};
  FscCurve curve{};
  /// With a mask: at 0.143, without the correlation that the mask itself makes. Nothing if the maps share no signal.
  std::optional<Resolution> corrected{};
  std::optional<Difference> difference{};
  std::vector<std::string> remarks{};  ///< Where the maps' headers disagree.
};

/// Throws Error for maps that cannot be compared. It looks at the headers and the output before it reads any voxels.
Comparison compare_maps(MapsToCompare given);

}  // namespace recfourier
