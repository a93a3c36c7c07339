#pragma once

#include <optional>
#include <span>

#include "gpu/finish/block_sweeps.hpp"
#include "gpu/runtime/bulk_array.hpp"
#include "gpu/runtime/tile_fft.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

/// The plans of the finish's transforms. They take little device memory but some time, so they are made while images
/// stream.
struct FinishPlans {
  FinishPlans(const Plan& plan, cudaStream_t stream);

  FinishSizes sizes;
  std::optional<TileFftPlan> in_tiles;
  std::optional<BlockPlans> in_blocks;  ///< Beside tiles, only once an array has had to lie in host memory.
};

struct DeviceVolume {
  BulkArray<float> voxels;
  Convergence convergence;
};

/// Returns when the map is complete. If `room` is short, it first moves pairs of sums to the host.
DeviceVolume finish_sums(const Plan& plan, std::span<DevicePair> pairs, FinishPlans& plans,
                         const FinishRequest& request, Room& room, cudaStream_t stream);

}  // namespace recfourier::gpu
