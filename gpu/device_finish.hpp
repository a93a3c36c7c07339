#pragma once

#include "gpu/brick_plan.hpp"
#include "gpu/sizes.hpp"
#include "recfourier/core/finish.hpp"

namespace recfourier::gpu {

/// The finish's cuFFT plans. They take little device memory but some time, so they are made while images stream.
struct FinishPlans {
  FinishPlans(Grid grid, cudaStream_t stream);

  FinishSizes sizes;
  FftPlan planes_forward;
  FftPlan planes_inverse;
  FftPlan along_z;
};

struct DeviceVolume {
  DeviceArray<float> voxels;
  Refinement refinement;
};

/// Returns when the map is complete.
DeviceVolume finish_sums(const Plan& plan, const DeviceSums& sums, const FinishPlans& plans,
                         const FinishRequest& request, cudaStream_t stream);

}  // namespace recfourier::gpu
