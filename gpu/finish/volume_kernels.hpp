#pragma once

// The steps of the finish that need no transform. Each function queues one kernel.

#include <cstddef>
#include <span>

#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/blob.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/orbit.hpp"
#include "recfourier/core/regrid.hpp"

namespace recfourier::gpu {

/// Whether this build has code for the current device.
cudaError_t kernel_status();

/// y = a x + b y. With b = 0, y is not read.
void scale_and_add(float a, const float* x, float b, float* y, std::size_t size, cudaStream_t stream);

inline constexpr int kDotParts = 1024;
/// Writes partial sums of a · b to at most kDotParts `parts`, and returns how many.
int dot_parts(const float* a, const float* b, std::size_t size, double* parts, cudaStream_t stream);

void average_orbits(Grid grid, const GridGroup& group, float2* num, float* den, cudaStream_t stream);

/// out = in convolved with the blob. Both are in Grid's layout, and Hermitian.
void convolve(Grid grid, const Blob& blob, const float2* in, float2* out, cudaStream_t stream);
void convolve(Grid grid, const Blob& blob, const float* in, float* out, cudaStream_t stream);

/// A Divisor on the device. A null `offset` stands for the factor 1.
struct DeviceDivisor {
  const float* den;
  const float* offset;
  int radius_sq;
  float least_den;
  const float* lift = nullptr;
};

/// totals[plane · shell_count + shell] = the plane's share of VolumeOps::shell_totals. Without an offset, num is not
/// read.
void plane_shell_totals(Grid grid, const float2* num, DeviceDivisor divisor, int shell_count, ShellTotals* totals,
                        cudaStream_t stream);

struct RegridJob {
  Grid grid;
  RegridWindow window;
  const RegridTurn* turns;
  int turn_count;
  int first_z, last_z;     ///< The planes that are read,
  const float2* from_num;  ///< from the first of them.
  const float* from_den;
  float2* num;
  float* den;
  bool adds;  ///< Else every voxel of the grid is overwritten.
};
void regrid(const RegridJob& job, cudaStream_t stream);

}  // namespace recfourier::gpu
