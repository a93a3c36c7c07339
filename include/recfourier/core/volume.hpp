#pragma once

#include <cstddef>

#include "recfourier/core/host_array.hpp"

namespace recfourier {

/// A cubic map, x fastest. Index j has the coordinate j - floor(box / 2).
struct Volume {
  Volume() = default;
  Volume(int box_voxels, double voxel_size_angstrom)
      : box(box_voxels), voxel_angstrom(voxel_size_angstrom), voxels(std::size_t{1} * box * box * box) {}

  float& at(int x, int y, int z) { return voxels[(std::size_t{1} * z * box + y) * box + x]; }
  float at(int x, int y, int z) const { return voxels[(std::size_t{1} * z * box + y) * box + x]; }

  int box = 0;
  double voxel_angstrom = 1;
  HostArray<float> voxels;
};

struct Statistics {
  double minimum = 0;
  double maximum = 0;
  double mean = 0;  ///< Not finite if any voxel is not.
  double standard_deviation = 0;
};

/// The result does not depend on `threads`.
Statistics statistics(const Volume& volume, int threads = 1);

}  // namespace recfourier
