#pragma once

#include "recfourier/core/pixels.hpp"

namespace recfourier::gpu {

/// Stored images on the device, back to back.
struct StoredImages {
  const void* pixels;
  PixelFormat format;
  int box_px;
};

}  // namespace recfourier::gpu
