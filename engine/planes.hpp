#pragma once

// Moves sums a few planes at a time, so that no step needs a second copy of the grid.

#include <complex>
#include <cstddef>
#include <functional>
#include <span>

#include "recfourier/core/sums.hpp"

namespace recfourier::engine {

/// A source overwrites the planes. A sink may change them.
using PlaneSource = std::function<void(const Planes&)>;
using PlaneSink = std::function<void(const Planes&)>;

class PlaneBuffer {
 public:
  PlaneBuffer(Grid grid, int planes)
      : plane_voxels_(grid.plane_voxels()), num_(plane_voxels_ * planes), den_(plane_voxels_ * planes) {}

  /// The start of the buffer, standing for the planes of `range`.
  Planes holding(PlaneRange range) {
    const std::size_t voxels = plane_voxels_ * range.count;
    return {range, {num_.data(), voxels}, {den_.data(), voxels}};
  }

 private:
  std::size_t plane_voxels_;
  HostArray<std::complex<float>> num_;
  HostArray<float> den_;
};

/// The planes that move together: some megabytes, and a small part of the grid.
int chunk_planes(Grid grid);

void set_to_zero(const Planes& planes);
void add(const Planes& from, const Planes& to);

PlaneSource source_of(Finisher& backend, int sum);
PlaneSink adding_to(Finisher& backend, int sum);

/// Passes `range` from `source` to `sink` in chunks, in order. The sink runs on this thread while the source fills
/// the next chunk on another, so they must not use the same backend.
void stream_planes(Grid grid, PlaneRange range, const PlaneSource& source, const PlaneSink& sink);

/// The same for the whole grid, averaged over the plan's grid operators. It builds `block_bytes` of the result at
/// a time, and may read the whole source for each block.
void stream_symmetrized(const Plan& plan, const PlaneSource& source, const PlaneSink& sink, std::size_t block_bytes,
                        int threads);

}  // namespace recfourier::engine
