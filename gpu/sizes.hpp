#pragma once

// How large the device's buffers are. Needs no device.

#include <cstddef>

#include "gpu/insert/spectra/spectrum_layout.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

struct BatchSizes {
  std::size_t images = 1;        ///< In a batch.
  std::size_t fft_images = 1;    ///< In one call of cuFFT.
  std::size_t stages = 1;        ///< Batches of stored images that may wait on the device.
  std::size_t samples = 0;       ///< Room for the batch's spectra.
  std::size_t cutter_bytes = 0;  ///< Of each of Cutter's buffers. With 0, the host cuts particles out.
};

/// The largest useful batches within `budget_bytes`, or the smallest possible if none fits.
BatchSizes batch_sizes(const Plan& plan, std::size_t budget_bytes, const BackendOptions& options);

/// The bytes of the largest frame's image as float32.
std::size_t largest_image_bytes(const Plan& plan);

}  // namespace recfourier::gpu
