#pragma once

#include <cstdint>

#include "gpu/brick_kernels.hpp"
#include "gpu/cuda_support.hpp"
#include "gpu/spectrum_layout.hpp"
#include "recfourier/core/levels.hpp"
#include "recfourier/core/pixels.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier::gpu {

inline constexpr std::uint32_t kNoBadImage = 0xFFFFFFFFU;

/// Stored images on the device, back to back.
struct StoredImages {
  const void* pixels;
  PixelFormat format;
  int box_px;
};

struct LevelJob {
  StoredImages images;
  int background_pixels;     ///< 0 to subtract nothing.
  const std::uint32_t* ids;  ///< These three are by image.
  ImageLevels* levels;
  float* backgrounds;
  std::uint32_t* bad_id;  ///< Lowered to the id of any image that is not finite.
};
void measure_levels(const LevelJob& job, int count, cudaStream_t stream);

/// Sets the weight of every slice of a constant image to 0.
void drop_constant_images(SlicePlane* slices, int count, const SpectrumTerms* terms, const ImageLevels* levels,
                          cudaStream_t stream);

struct PadJob {
  StoredImages images;
  int first_image;
  int padded_px;
  int images_per_row;        ///< The cuFFT batch.
  const float* backgrounds;  ///< By image.
  /// [row][image][padded_px], with x = 0 first. The padding is not written, so it must be zero already.
  float* rows;
};
void pad_rows(const PadJob& job, int count, cudaStream_t stream);

struct SampleJob {
  SampleRule rule;
  SpectrumLayout layout;
  int box_px;
  int padded_px;
  int first_image;
  int images_per_row;
  /// [ky][image][padded_px / 2 + 1], of images whose first row, not their centre, was at y = 0.
  const float2* transforms;
  const SpectrumTerms* terms;
  const OpticsTerms* optics;
  const float* mtf_gains;
  uint2* samples;  ///< As packed_sample.cuh has them.
};
/// Writes `count` spectra. `plain` says that all their terms are.
void write_samples(const SampleJob& job, int count, bool plain, cudaStream_t stream);

}  // namespace recfourier::gpu
