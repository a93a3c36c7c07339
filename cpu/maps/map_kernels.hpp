#pragma once

// The inner loops of recfourier/cpu/map_transforms.hpp. The rules of cpu/kernels.hpp hold here too.

#include "cpu/kernels.hpp"

namespace recfourier::cpu {

/// Rows of real values, which go on to a multiple of kMaxLanes.
struct Strip {
  float* data;
  int stride;
  int first;  ///< The sheet's row that the first one stands for.
  int count;
};

struct WindowedMaps {
  const float* voxels[2];
  float scales[2];
  int box;
  int centre[3];
  int radius;
  const float* profile;  ///< By squared distance, below radius².
};

/// A sheet's scratch is that of transform_scratch_floats().
struct MapKernels {
  void (*set_row)(const FftTables& fft, float* scratch, int row, const float* pairs, int columns);
  void (*transform)(const FftTables& fft, float* scratch, int columns);
  void (*get_row)(const FftTables& fft, float* scratch, int frequency, float* pairs, int columns);
  void (*set_from_strip)(const FftTables& fft, float* scratch, const Strip& strip);
  void (*get_into_strip)(const FftTables& fft, float* scratch, const Strip& strip, int columns);
  /// Adds to three sums for each |k|² up to `last_sq`.
  void (*add_windowed_power)(const FftTables& fft, float* scratch, const WindowedMaps& maps, int last_sq, double* sums);
};

namespace avx512 {
const MapKernels& map_kernels();
}
namespace avx2 {
const MapKernels& map_kernels();
}
namespace portable {
const MapKernels& map_kernels();
}

}  // namespace recfourier::cpu
