#pragma once

#include <optional>
#include <span>

#include "gpu/finish/finish_sizes.hpp"
#include "gpu/runtime/bulk_array.hpp"
#include "gpu/runtime/tile_fft.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

/// The finish's cuFFT plans. They take little device memory but some time, so they are made while images stream.
struct FinishPlans {
  FinishPlans(const Plan& plan, cudaStream_t stream);

  FinishSizes sizes;
  FftPlan planes_forward;
  FftPlan planes_inverse;
  FftPlan along_z;
  std::optional<TileFftPlan> in_tiles;
};

struct DeviceVolume {
  BulkArray<float> voxels;
  Convergence convergence;
};

/// Returns when the map is complete. If `room` is short, it first moves pairs of sums to the host.
DeviceVolume finish_sums(const Plan& plan, std::span<DevicePair> pairs, const FinishPlans& plans,
                         const FinishRequest& request, Room& room, cudaStream_t stream);

}  // namespace recfourier::gpu
