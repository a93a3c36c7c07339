#pragma once

// From transformed images to the samples that are inserted.

#include <cstdint>

#include "gpu/insert/spectra/spectrum_layout.hpp"
#include "gpu/runtime/tile_fft.hpp"
#include "recfourier/core/samples.hpp"

namespace recfourier::gpu {

/// Which terms a kernel is compiled for. Each that it lacks saves time and registers.
enum class SampleKind : std::uint8_t {
  plain,       ///< SpectrumTerms::plain holds.
  side_bands,  ///< It would hold but for --ewald, or an option that changes the CTF.
  weighted,
  divided,
};

struct SampleJob {
  SampleRule rule;
  SpectrumLayout layout;
  int box_px;
  int padded_px;
  int first_image;
  int images_per_row;
  int row_length;         ///< At least padded_px / 2 + 1.
  int spectra_per_image;  ///< They follow each other in `terms`.
  /// [ky][image][row_length], of images whose first row, not their centre, was at y = 0.
  const float2* transforms;
  const SpectrumTerms* terms;
  const OpticsTerms* optics;
  const float* mtf_gains;
  uint2* samples;       ///< As packed_sample.cuh has them.
  bool has_side_bands;  ///< The spectra come in pairs.
};

/// Writes `count` spectra. With `along_y`, the job's images are transformed along x only, and have box_px rows.
/// Its size is then padded_px, or box_px on the checkerboard.
void write_samples(const SampleJob& job, int count, SampleKind kind, const TileFft* along_y, cudaStream_t stream);

}  // namespace recfourier::gpu
