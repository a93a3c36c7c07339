#pragma once

// The copies and filters around cuFFT's transforms in the finish. Each function queues one kernel.

#include "gpu/finish/sweeps.hpp"

namespace recfourier::gpu {

/// `count` columns along z, from position `first` in a plane, as [z][column] with z in an FFT's order.
struct Columns {
  Grid grid;
  unsigned first;
  int count;
  float2* data;
};

/// columns = divisor · stack, and 0 where that has no plane.
void load_columns(Columns columns, PlaneStack stack, DeviceDivisor divisor, cudaStream_t stream);
/// columns = real values in Grid's layout.
void load_columns(Columns columns, const float* values, cudaStream_t stream);
/// Multiplies by the divisor or, with `normal`, by divisor.den + divisor.offset[shell] everywhere.
void filter_columns(Columns columns, DeviceDivisor divisor, bool normal, cudaStream_t stream);
/// With `within_reach`, 0 takes the place of the frequencies beyond the grid's reach.
void store_columns(Columns columns, PlaneStack stack, bool within_reach, cudaStream_t stream);
/// Their real parts, in Grid's layout.
void store_columns(Columns columns, float* values, cudaStream_t stream);

/// Consecutive planes of the padded box, from the height `first_z` up, and their transforms, both in an FFT's order.
/// The buffers have `capacity` planes. cuFFT may pack two real planes into one transform, so the spare ones are zeroed.
struct PlaneBlock {
  Grid grid;
  int first_z;
  int count;
  int capacity;
  float* real;
  float2* transforms;
};

void load_planes(PlaneBlock block, PlaneStack stack, cudaStream_t stream);
void store_planes(PlaneBlock block, PlaneStack stack, cudaStream_t stream);
/// real = the volume, with zeros around it.
void pad_volume(PlaneBlock block, const float* volume, int box, cudaStream_t stream);
/// The volume's part in these planes = real · scale · factor.
void crop_volume(PlaneBlock block, float scale, DeviceFactor factor, float* volume, int box, cudaStream_t stream);
/// real = real · scale · factor.
void scale_planes(PlaneBlock block, float scale, DeviceFactor factor, cudaStream_t stream);

}  // namespace recfourier::gpu
