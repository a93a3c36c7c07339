#include "gpu/insert/spectra/cut_kernels.hpp"

#include <cstdint>

#include "gpu/runtime/launch.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kRowsPerBlock = 8;  // A warp takes a row.

template <class Pixel>
__global__ void cut_kernel(CutJob job) {
  const std::size_t box = job.box_px;
  const std::size_t row = blockIdx.y * kRowsPerBlock + threadIdx.y;
  if (row >= box) return;
  const Square square = job.squares[blockIdx.x];
  const Pixel* __restrict__ from = reinterpret_cast<const Pixel*>(job.sources) + square.first + row * square.pitch;
  Pixel* __restrict__ to = reinterpret_cast<Pixel*>(job.images) + (blockIdx.x * box + row) * box;
#pragma unroll 4
  for (int column = static_cast<int>(threadIdx.x); column < job.box_px; column += kWarp) to[column] = from[column];
}

}  // namespace

void cut_squares(const CutJob& job, int count, std::size_t pixel_bytes, cudaStream_t stream) {
  auto* kernel = cut_kernel<std::uint8_t>;
  if (pixel_bytes == 2) kernel = cut_kernel<std::uint16_t>;
  if (pixel_bytes == 4) kernel = cut_kernel<std::uint32_t>;
  launch(kernel, {dim3(count, divide_up(job.box_px, kRowsPerBlock)), dim3(kWarp, kRowsPerBlock), stream}, job);
}

}  // namespace recfourier::gpu
