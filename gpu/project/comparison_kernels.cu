#include "gpu/project/comparison_kernels.hpp"

#include "gpu/runtime/elements.cuh"
#include "gpu/runtime/pixels.cuh"

namespace recfourier::gpu {
namespace {

/// A warp takes a shell. Neighbouring shells share their cache lines, so a block takes several.
constexpr int kShellsPerBlock = 8;

template <PixelType Type>
__global__ void centre_kernel(StoredImages images, float* frames) {
  const Grid frame{images.box_px};
  const Element at(frame.size);
  if (at.y >= frame.size) return;
  const std::size_t first = std::size_t{1} * at.z * frame.size * frame.size;
  frames[first + frame.wrap(at.y - frame.centre()) * frame.size + frame.wrap(at.x - frame.centre())] =
      load_pixel<Type>(images, first + at.in_plane);
}

__global__ void shell_kernel(const __grid_constant__ ShellJob job) {
  __shared__ float partial[3][kShellsPerBlock][kWarp + 1];
  const int shell = static_cast<int>(blockIdx.x * kShellsPerBlock + threadIdx.y);
  const float2* image = job.images + blockIdx.y * job.frame.plane_voxels();
  const float2* slice = job.slices + blockIdx.y * job.frame.plane_voxels();
  const auto pixels = static_cast<float>(job.frame.size * job.frame.size);
  ShellSums own;
  if (shell < job.shells) {
    const std::uint32_t end = job.starts[shell + 1];
#pragma unroll 4
    for (std::uint32_t i = job.starts[shell] + threadIdx.x; i < end; i += kWarp) {
      const std::uint32_t place = job.places[i];
      const float2 x = image[place];
      const float2 s = slice[place];
      own.add(x.x, x.y, pixels * s.x, pixels * s.y);
    }
  }
  partial[0][threadIdx.y][threadIdx.x] = own.cross;
  partial[1][threadIdx.y][threadIdx.x] = own.model;
  partial[2][threadIdx.y][threadIdx.x] = own.image;
  __syncthreads();
  if (threadIdx.x != 0 || shell >= job.shells) return;
  for (int lane = 1; lane < kWarp; ++lane) {
    own.cross += partial[0][threadIdx.y][lane];
    own.model += partial[1][threadIdx.y][lane];
    own.image += partial[2][threadIdx.y][lane];
  }
  job.sums[std::size_t{blockIdx.y} * job.shells + shell] = own;
}

}  // namespace

void centre_images(const StoredImages& images, int count, float* frames, cudaStream_t stream) {
  with_pixel_type(images.format.type, [&](auto type) {
    launch(centre_kernel<decltype(type)::value>,
           per_element(std::size_t{1} * images.box_px * images.box_px, count, stream), images, frames);
  });
}

void sum_shells(const ShellJob& job, int count, cudaStream_t stream) {
  launch(shell_kernel, {dim3(divide_up(job.shells, kShellsPerBlock), count), dim3(kWarp, kShellsPerBlock), stream},
         job);
}

}  // namespace recfourier::gpu
