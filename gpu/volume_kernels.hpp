#pragma once

// The element-wise steps of the finish. Each function queues one kernel.

#include <cstddef>
#include <span>

#include "gpu/cuda_support.hpp"
#include "recfourier/core/blob.hpp"
#include "recfourier/core/orbit.hpp"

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

/// totals[plane · shell_count + shell] = the plane's share of VolumeOps::shell_totals.
void plane_shell_totals(Grid grid, const float* den, int shell_count, double* totals, cudaStream_t stream);

/// The FFT's half spectrum: [kz][ky][kx] in the FFT's own order, with padded planes.
struct WorkSpectrum {
  Grid grid;
  std::size_t plane_stride;
  float2* data;
};

/// A Divisor on the device. A null `offset` stands for the factor 1.
struct DeviceDivisor {
  const float* den;
  const float* offset;
  int radius_sq;
  float least_den;
};

/// spectrum = divisor · (`values` in Grid's layout or, if that is null, the spectrum itself).
void divide_spectrum(WorkSpectrum spectrum, const float2* values, DeviceDivisor divisor, cudaStream_t stream);
/// spectrum = factors, or with `multiply` spectrum · factors. They are in Grid's layout.
void apply_factors(WorkSpectrum spectrum, const float* factors, bool multiply, cudaStream_t stream);
/// factors = Re spectrum + ridge[shell].
void store_factors(WorkSpectrum spectrum, const float* ridge, float* factors, cudaStream_t stream);

/// Consecutive z planes of the padded box, with x = 0 first along every axis.
struct RealPlanes {
  Grid grid;
  int first;
  int count;
  float* data;
};

/// planes = the volume, with zeros around it.
void pad_volume(RealPlanes planes, const float* volume, int box, cudaStream_t stream);
/// The volume's part in these planes = planes · scale · radial[|x|²]. `radial` may be null.
void crop_volume(RealPlanes planes, float scale, const float* radial, float* volume, int box, cudaStream_t stream);
/// planes = planes · scale · radial[|x|²].
void scale_planes(RealPlanes planes, float scale, const float* radial, cudaStream_t stream);

}  // namespace recfourier::gpu
