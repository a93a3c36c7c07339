#include "gpu/project/map_transformer.hpp"

#include <algorithm>
#include <vector>

#include "recfourier/core/projector.hpp"

namespace recfourier::gpu {
namespace {

/// The planes, and then the rows, that are transformed together.
constexpr int kChunk = 8;

std::size_t plane_count(const Plan& plan) { return divide_up(plan.map_box(), kChunk) * std::size_t{kChunk}; }

}  // namespace

std::size_t batch_images(Grid frame) {
  return std::clamp<std::size_t>((std::size_t{1} << 24U) / (std::size_t{1} * frame.size * frame.size), 1, 256);
}

std::size_t fft_work_bytes(Grid frame, std::size_t count) {
  int rest = frame.size;
  for (const int prime : {2, 3, 5, 7}) {
    while (rest % prime == 0) rest /= prime;
  }
  return (rest == 1 ? 2 : 16) * count * frame.plane_voxels() * sizeof(float2);
}

std::size_t map_transform_bytes(const Plan& plan) {
  return (plane_count(plan) + std::size_t{3} * kChunk) * plan.grid().plane_voxels() * sizeof(float2) +
         fft_work_bytes(plan.grid(), kChunk);
}

void transform_map(const Plan& plan, const float* voxels, float2* spectrum, const Stream& stream) {
  const Grid grid = plan.grid();
  const int box = plan.map_box();
  const long long size = grid.size;
  const long long length = grid.row_length();
  const FftPlan in_plane({CUFFT_R2C, 2, size, kChunk, {size, 1, size * size}, {length, 1, size * length}},
                         stream.get());
  const FftShape::Side columns_side{size, kChunk * length, 1};
  const FftPlan along_z({CUFFT_C2C, 1, size, kChunk * length, columns_side, columns_side}, stream.get());
  const DeviceArray<std::byte> work(std::max(in_plane.work_bytes(), along_z.work_bytes()));
  in_plane.use_work_area(work.data());
  along_z.use_work_area(work.data());

  const std::vector<double> exact = spline_correction(plan);
  DeviceArray<float> correction;
  correction.assign(std::vector<float>(exact.begin(), exact.end()), stream.get());
  const std::size_t section_voxels = std::size_t{1} * box * box;
  const DeviceArray<float> sections(kChunk * section_voxels);
  DeviceArray<float> frames(std::size_t{kChunk} * grid.size * grid.size);
  frames.zero(stream.get());
  const DeviceArray<float2> planes(plane_count(plan) * grid.plane_voxels());
  for (int z = 0; z < box; z += kChunk) {
    const int count = std::min(kChunk, box - z);
    check(cudaMemcpyAsync(sections.data(), voxels + z * section_voxels, count * section_voxels * sizeof(float),
                          cudaMemcpyDefault, stream.get()));
    pad_map_planes(sections.data(), correction.data(), box, z, count, grid, frames.data(), stream.get());
    in_plane.forward(frames.data(), planes.data() + z * grid.plane_voxels());
  }

  const DeviceArray<float2> columns(kChunk * grid.plane_voxels());
  for (int row = 0; row < grid.size; row += kChunk) {
    const RowChunk chunk{grid, box, row, kChunk, columns.data()};
    pad_map_rows(planes.data(), chunk, stream.get());
    along_z.forward(columns.data(), columns.data());
    store_map_rows(chunk, SpectrumCells(grid), spectrum, stream.get());
  }
  stream.wait();
}

}  // namespace recfourier::gpu
