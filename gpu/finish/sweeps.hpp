#pragma once

// The finish's 3-D transforms, in two steps that meet in a stack of planes: along z, and within the planes.

#include "gpu/finish/volume_kernels.hpp"

namespace recfourier::gpu {

/// Planes in the layout of a Grid's, from the height `first_z` up: the sums, or a volume transformed in x and y only.
struct PlaneStack {
  float2* data;
  int first_z;
  int count;
  bool even;  ///< It holds z from 0 to P/2, and the planes below are their conjugates.
};

/// The tables of a SpaceFactor. Null stands for 1.
struct DeviceFactor {
  const float* radial = nullptr;
  const float* ring = nullptr;
};

/// Each call queues its work on one stream. No transform is scaled.
class Sweeps {
 public:
  Sweeps() = default;
  Sweeps(const Sweeps&) = delete;
  Sweeps& operator=(const Sweeps&) = delete;
  virtual ~Sweeps() = default;

  /// From divisor · num, which is in Grid's layout and may be the stack's own data.
  virtual void inverse_along_z(float2* num, const DeviceDivisor& divisor, const PlaneStack& stack) = 0;
  virtual void inverse_along_z(const float* den, const PlaneStack& stack) = 0;
  /// In place, for a stack of all planes. 0 takes the place of the frequencies beyond the grid's reach.
  virtual void forward_along_z(const PlaneStack& stack) = 0;
  /// To the real parts, in Grid's layout, for an even stack.
  virtual void forward_along_z(const PlaneStack& stack, float* values) = 0;
  /// Forward, times the divisor or with `normal` times divisor.den + divisor.offset[shell], and back.
  /// The stack is centred on z = 0.
  virtual void filter_along_z(const PlaneStack& stack, const DeviceDivisor& divisor, bool normal) = 0;

  /// From a cube as wide as the stack is high, with zeros around it.
  virtual void forward_planes(const float* volume, const PlaneStack& stack) = 0;
  /// To such a cube, times scale · factor. The stack is left undefined.
  virtual void inverse_planes(const PlaneStack& stack, float scale, DeviceFactor factor, float* volume) = 0;
  /// Inverse, times scale · factor, and forward again.
  virtual void scale_in_real_space(const PlaneStack& stack, float scale, DeviceFactor factor) = 0;
};

}  // namespace recfourier::gpu
