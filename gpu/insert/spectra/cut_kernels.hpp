#pragma once

#include <cstddef>

#include "gpu/runtime/cuda_support.hpp"

namespace recfourier::gpu {

/// A square in a large image on the device, in pixels.
struct Square {
  std::size_t first;  ///< From the start of the buffer of such images.
  std::size_t pitch;
};

struct CutJob {
  const std::byte* sources;
  const Square* squares;
  int box_px;
  std::byte* images;  ///< Receives the squares, back to back.
};
void cut_squares(const CutJob& job, int count, std::size_t pixel_bytes, cudaStream_t stream);

}  // namespace recfourier::gpu
