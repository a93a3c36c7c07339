#pragma once

// How large the finish's arrays and buffers are. Needs no device.

#include <cstddef>

#include "recfourier/core/plan.hpp"

namespace recfourier::gpu {

/// No padded volume ever exists. The finish holds the map's planes transformed in x and y, and takes a block of their
/// columns at a time along z, through a filter and back.
struct FinishSizes {
  explicit FinishSizes(const Plan& plan);

  /// With cuFFT's work area and the small tables. It is always on the device.
  std::size_t buffer_bytes() const { return buffer_bytes_; }
  /// The bulk arrays that are in use together with num.
  std::size_t beside_num_bytes() const;
  /// All those of the solver, T too.
  std::size_t solver_bytes() const;
  /// The most that bulk arrays add to the pairs of sums.
  std::size_t bulk_bytes(bool keep_sums, bool several_pairs) const;

  Grid grid;
  int planes_per_call;   ///< 2-D transforms.
  int columns_per_call;  ///< Transforms along z.
  int stack_planes;
  std::size_t map_voxels;

 private:
  std::size_t buffer_bytes_;
  bool refines_;
  bool changes_sums_;
  bool imposes_;
  bool moves_;
  bool convolves_;
};

/// cuFFT's work area, as a multiple of its data. Sizes with a prime factor above 7 may take Bluestein's route.
std::size_t fft_work_factor(int size);

}  // namespace recfourier::gpu
