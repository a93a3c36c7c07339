#pragma once

#include <array>
#include <cstdint>

namespace recfourier {

/// Where a viewer puts a map, along x, y and z. MRC has two fields for that, and programs differ in which they heed.
struct MapPlacement {
  std::array<double, 3> origin_angstrom{};
  std::array<std::int32_t, 3> start_voxels{};  ///< MRC's nxstart, nystart and nzstart.
  bool operator==(const MapPlacement&) const = default;
};

}  // namespace recfourier
