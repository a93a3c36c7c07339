#include "gpu/insert/spectra/spectrum_kernels.hpp"

#include "gpu/runtime/launch.cuh"
#include "gpu/runtime/pixels.cuh"
#include "gpu/runtime/tile_fft.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kRowsPerBlock = 8;  // A warp takes a row.

template <PixelType Type>
__global__ void level_kernel(LevelJob job) {
  constexpr int kThreads = kWarp * kRowsPerBlock;
  const int box = job.images.box_px;
  const std::size_t image = blockIdx.x;
  const float origin = load_pixel<Type>(job.images, image * box * box);
  PixelTotals totals{origin, origin, origin, 0, 0, 0};
  float sum = 0;
  float sum_sq = 0;
  float background_sum = 0;
  for (int row = static_cast<int>(threadIdx.y); row < box; row += kRowsPerBlock) {
#pragma unroll 8
    for (int column = static_cast<int>(threadIdx.x); column < box; column += kWarp) {
      const float value = load_pixel<Type>(job.images, (image * box + row) * box + column);
      const float excess = value - origin;
      totals.minimum = fminf(totals.minimum, value);
      totals.maximum = fmaxf(totals.maximum, value);
      sum += excess;
      sum_sq = fmaf(excess, excess, sum_sq);
      if (is_background(row, column, box)) background_sum += excess;
    }
  }
  totals.sum = sum;
  totals.sum_sq = sum_sq;
  totals.background_sum = background_sum;
  totals = block_reduce<kThreads>(totals, [](PixelTotals& a, const PixelTotals& b) {
    a = {a.origin,      fminf(a.minimum, b.minimum), fmaxf(a.maximum, b.maximum),
         a.sum + b.sum, a.sum_sq + b.sum_sq,         a.background_sum + b.background_sum};
  });
  if (threadIdx.x != 0 || threadIdx.y != 0) return;
  job.levels[image] = totals.levels(job.ids[image], box);
  job.backgrounds[image] = totals.background(job.background_pixels);
  if (!totals.is_finite()) atomicMin(job.bad_id, job.ids[image]);
}

__global__ void drop_constant_kernel(SlicePlane* slices, int count, const SpectrumTerms* terms,
                                     const ImageLevels* levels) {
  const int i = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (i < count && levels[terms[slices[i].spectrum].image].is_constant()) slices[i].weight = 0;
}

template <PixelType Type>
__global__ void pad_kernel(PadJob job) {
  const int box = job.images.box_px;
  const int row = static_cast<int>(blockIdx.x * kRowsPerBlock + threadIdx.y);
  if (row >= box) return;
  const std::size_t image = job.first_image + blockIdx.y;
  const float level = job.backgrounds[image];
  float* __restrict__ out = job.rows + (std::size_t{1} * row * job.images_per_row + blockIdx.y) * job.padded_px;
  const Grid frame{job.padded_px};
  constexpr int kAtOnce = 4;  // Loads in flight.
  for (int first = static_cast<int>(threadIdx.x); first < box; first += kAtOnce * kWarp) {
    float pixels[kAtOnce];
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = first + i * kWarp;
      pixels[i] = column < box ? load_pixel<Type>(job.images, (image * box + row) * box + column) : 0;
    }
#pragma unroll
    for (int i = 0; i < kAtOnce; ++i) {
      const int column = first + i * kWarp;
      if (column < box) out[frame.wrap(column - box / 2)] = pixels[i] - level;
    }
  }
}

/// Two real rows go as one complex row. It takes two of the tile's columns, for its even and its odd frequencies.
template <PixelType Type>
__global__ void __launch_bounds__(TileFft::kMostThreads, 2)
    row_kernel(const __grid_constant__ RowJob job, const __grid_constant__ TileFft fft) {
  const int box = fft.size;
  const int first_row = static_cast<int>(blockIdx.x * blockDim.x);
  const std::size_t image = job.first_image + blockIdx.y;
  const float level = job.backgrounds[image];
  // Neighbouring threads load neighbouring pixels.
  const int thread = static_cast<int>(threadIdx.y * blockDim.x + threadIdx.x);
  const int column = thread / fft.rows;
  const std::size_t start = (image * box + first_row + column / 2 * 2) * box;
  transform_wide(fft, column, thread % fft.rows, column % 2 != 0, [&](int x) {
    return float2{load_pixel<Type>(job.images, start + x) - level,
                  load_pixel<Type>(job.images, start + box + x) - level};
  });

  const int odd = static_cast<int>(threadIdx.x % 2);
  const std::size_t pitch = std::size_t{1} * job.images_per_row * job.row_length;
  float2* out = job.transforms + (first_row + threadIdx.x - odd) * pitch + std::size_t{blockIdx.y} * job.row_length;
#pragma unroll 4
  for (int k = static_cast<int>(threadIdx.y); 2 * k + odd <= job.reach; k += fft.rows) {
    const float2 own = tile_at(fft, __ldg(fft.row_of + k));
    const float2 mate = tile_at(fft, __ldg(fft.row_of + Grid{box}.wrap(-k - odd)));
    out[2 * k + odd] = {0.5F * (own.x + mate.x), 0.5F * (own.y - mate.y)};
    out[pitch + 2 * k + odd] = {0.5F * (own.y + mate.y), 0.5F * (mate.x - own.x)};
  }
}

}  // namespace

void transform_rows(const RowJob& job, int count, const TileFft& fft, cudaStream_t stream) {
  TileFft padded = fft;
  ++padded.width;  // The first pass writes down the tile's columns, which this spreads over the banks.
  const LaunchShape shape{dim3(fft.size / fft.width, count), dim3(fft.width, fft.rows), stream, padded.tile_bytes()};
  with_pixel_type(job.images.format.type,
                  [&](auto type) { launch(row_kernel<decltype(type)::value>, shape, job, padded); });
}

void measure_levels(const LevelJob& job, int count, cudaStream_t stream) {
  with_pixel_type(job.images.format.type, [&](auto type) {
    launch(level_kernel<decltype(type)::value>, {dim3(count), dim3(kWarp, kRowsPerBlock), stream}, job);
  });
}

void drop_constant_images(SlicePlane* slices, int count, const SpectrumTerms* terms, const ImageLevels* levels,
                          cudaStream_t stream) {
  constexpr int kThreads = 256;
  launch(drop_constant_kernel, {dim3(divide_up(count, kThreads)), dim3(kThreads), stream}, slices, count, terms,
         levels);
}

void pad_rows(const PadJob& job, int count, cudaStream_t stream) {
  const dim3 blocks(divide_up(job.images.box_px, kRowsPerBlock), count);
  with_pixel_type(job.images.format.type, [&](auto type) {
    launch(pad_kernel<decltype(type)::value>, {blocks, dim3(kWarp, kRowsPerBlock), stream}, job);
  });
}

}  // namespace recfourier::gpu
