#pragma once

#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/views.hpp"

namespace recfourier::gpu {

/// Where a map's transform lies: kx from -1 and ky and kz from -extent, all up to extent. It is cut into cells of
/// 2 × 2 × 4 voxels, a cache line each, so that a slice in any direction uses much of each line that it touches.
struct SpectrumCells {
  explicit SpectrumCells(Grid grid)
      : extent(spectrum_extent(grid)), row(kCell * (extent / 2 + 2)), plane(row * (extent + 1)) {}

  std::size_t voxels() const { return std::size_t{plane} * (extent / 2 + 1); }
  /// A voxel's place is the sum of these three.
  RECFOURIER_SHARED static unsigned along_x(int kx) {
    const auto i = static_cast<unsigned>(kx + 1);
    return i / 2 * kCell + i % 2;
  }
  RECFOURIER_SHARED unsigned along_y(int ky) const {
    const auto i = static_cast<unsigned>(ky + extent);
    return i / 2 * row + i % 2 * 2;
  }
  RECFOURIER_SHARED std::size_t along_z(int kz) const {
    const auto i = static_cast<unsigned>(kz + extent);
    return std::size_t{i / 4} * plane + std::size_t{i % 4} * 4;
  }

  static constexpr unsigned kCell = 16;
  int extent;
  unsigned row;
  unsigned plane;
};

/// `count` planes of a map, from index `first_z`, times the spline's correction, each around the origin of a P × P
/// frame of zeros. `voxels` starts at the first of them.
void pad_map_planes(const float* voxels, const float* correction, int box, int first_z, int count, Grid grid,
                    float* frames, cudaStream_t stream);

/// Some rows ky of a map's planes, on their way through the transform along z.
struct RowChunk {
  Grid grid;
  int box;
  int first_row;  ///< In an FFT's order. Rows past the last are ignored.
  int rows;
  float2* columns;  ///< [z in an FFT's order][row][kx].
};
/// Fills the chunk from `planes`, which is [box][P][kx].
void pad_map_rows(const float2* planes, const RowChunk& chunk, cudaStream_t stream);
/// Writes those within the grid's reach, and their Hermitian mates at kx = -1.
void store_map_rows(const RowChunk& chunk, SpectrumCells cells, float2* spectrum, cudaStream_t stream);

enum class SliceKind { plain, general, side_bands };

struct SliceJob {
  const View* views;
  const OpticsTerms* optics;
  const float* mtf_gains;
  const float2* spectra;  ///< The maps', back to back.
  std::size_t spectrum_voxels;
  SpectrumCells cells;
  SampleRule rule;
  Grid frame;
  float2* slices;  ///< [view][py in an FFT's order][px], with zeros where no sample is kept.
};
void read_slices(const SliceJob& job, int count, SliceKind kind, cudaStream_t stream);

/// Cuts the box around the origin out of each frame.
void crop_frames(const float* frames, Grid frame, int box, int count, float* images, cudaStream_t stream);

}  // namespace recfourier::gpu
