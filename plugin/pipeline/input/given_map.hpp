#pragma once

#include <string>
#include <utility>

#include "recfourier/io/volume_file.hpp"

namespace recfourier {

/// A map in a file, or one in memory, which has its name only for messages.
struct GivenMap {
  std::string name{};
  Volume volume{};  ///< Of box 0 for a file. Its voxel size is 0 if it has none.

  io::MapHeader header() const {
    if (volume.box == 0) return io::read_map_header(name);
    return {.box = volume.box, .voxel_angstrom = volume.voxel_angstrom};
  }
  Volume read() && { return volume.box == 0 ? io::read_volume(name) : std::move(volume); }
};

}  // namespace recfourier
