#pragma once

#include <cstdint>

#include "gpu/insert/brick_kernels.hpp"
#include "gpu/insert/spectra/spectrum_layout.hpp"
#include "gpu/runtime/cuda_support.hpp"
#include "gpu/runtime/stored_images.hpp"
#include "gpu/runtime/tile_fft.hpp"
#include "recfourier/core/levels.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier::gpu {

inline constexpr std::uint32_t kNoBadImage = 0xFFFFFFFFU;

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

struct RowJob {
  StoredImages images;
  int first_image;
  int images_per_row;
  int row_length;
  int reach;                 ///< The last px that is written.
  const float* backgrounds;  ///< By image.
  float2* transforms;        ///< [row][image][row_length]
};
/// Pads the rows twice and transforms them, in one pass over memory. `fft` is a wide plan of the box's size.
void transform_rows(const RowJob& job, int count, const TileFft& fft, cudaStream_t stream);

}  // namespace recfourier::gpu
