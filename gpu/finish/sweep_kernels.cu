#include "gpu/finish/sweep_kernels.hpp"

#include "gpu/finish/factors.cuh"

namespace recfourier::gpu {
namespace {

/// An element of a block of columns.
struct Cell : Frequency {
  /// The launch's rows are those of an FFT, or else the planes of `stack`.
  __device__ explicit Cell(const Columns& columns, const PlaneStack* stack = nullptr) {
    const Grid grid = columns.grid;
    const Element e(grid.row_length(), columns.first);
    const unsigned column = e.in_plane - columns.first;
    if (column >= static_cast<unsigned>(columns.count) || e.y >= grid.size) return;
    in_plane = e.in_plane;
    kx = e.x;
    ky = e.y - grid.centre();
    z = stack == nullptr ? grid.unwrap(e.z) : stack->first_z + e.z;
    value = columns.data + std::size_t{1} * grid.wrap(z) * columns.count + column;
    index = (z + grid.centre()) * grid.plane_voxels() + in_plane;
  }

  float2* value = nullptr;
  unsigned in_plane = 0;
};

__global__ void load_columns_kernel(Columns columns, PlaneStack stack, DeviceDivisor divisor) {
  const Cell cell(columns);
  if (cell.value == nullptr) return;
  const bool mirrored = stack.even && cell.z < 0;
  const int plane = (mirrored ? -cell.z : cell.z) - stack.first_z;
  float2 value{0, 0};
  if (plane >= 0 && plane < stack.count) {
    value = cell.divided(stack.data + plane * columns.grid.plane_voxels() + cell.in_plane, divisor);
  }
  *cell.value = {value.x, mirrored ? -value.y : value.y};
}

__global__ void load_real_columns_kernel(Columns columns, const float* values) {
  const Cell cell(columns);
  if (cell.value != nullptr) *cell.value = {values[cell.index], 0};
}

__global__ void filter_columns_kernel(Columns columns, DeviceDivisor divisor, bool normal) {
  const Cell cell(columns);
  if (cell.value == nullptr) return;
  const float factor = cell.filter(divisor, normal, divisor.den[cell.index]);
  *cell.value = {cell.value->x * factor, cell.value->y * factor};
}

__global__ void store_columns_kernel(Columns columns, PlaneStack stack, bool within_reach) {
  const Cell cell(columns, &stack);
  if (cell.value == nullptr) return;
  const bool dropped = within_reach && cell.is_beyond_reach(columns.grid);
  stack.data[blockIdx.y * columns.grid.plane_voxels() + cell.in_plane] = dropped ? float2{0, 0} : *cell.value;
}

__global__ void store_real_columns_kernel(Columns columns, float* values) {
  const Cell cell(columns);
  if (cell.value != nullptr) values[cell.index] = cell.value->x;
}

__global__ void move_planes_kernel(PlaneBlock block, PlaneStack stack, bool to_stack) {
  const Grid grid = block.grid;
  const Element e(grid.row_length());
  if (e.y >= grid.size) return;
  float2& own = block.transforms[e.z * grid.plane_voxels() + e.in_plane];
  if (e.z >= block.count) {
    own = {0, 0};
    return;
  }
  float2& stored = stack.data[grid.index(e.x, grid.unwrap(e.y), block.first_z + e.z - stack.first_z - grid.centre())];
  (to_stack ? stored : own) = to_stack ? own : stored;
}

__global__ void pad_volume_kernel(PlaneBlock block, const float* volume, int box) {
  const Grid grid = block.grid;
  const Element e(grid.size);
  if (e.y >= grid.size) return;
  const int x = grid.unwrap(e.x) + box / 2;
  const int y = grid.unwrap(e.y) + box / 2;
  const std::size_t z = block.first_z + e.z + box / 2;
  const bool within = e.z < block.count && min(x, y) >= 0 && max(x, y) < box;
  block.real[std::size_t{1} * e.z * grid.size * grid.size + e.in_plane] = within ? volume[(z * box + y) * box + x] : 0;
}

__global__ void crop_volume_kernel(PlaneBlock block, float scale, DeviceFactor factor, float* volume, int box) {
  const Grid grid = block.grid;
  const Element e(box);
  if (e.y >= box) return;
  const int x = e.x - box / 2;
  const int y = e.y - box / 2;
  const int z = block.first_z + e.z;
  const float value = block.real[(std::size_t{1} * e.z * grid.size + grid.wrap(y)) * grid.size + grid.wrap(x)];
  volume[std::size_t{1} * (z + box / 2) * box * box + e.in_plane] = value * scale * factor_at(factor, x * x + y * y, z);
}

__global__ void scale_planes_kernel(PlaneBlock block, float scale, DeviceFactor factor) {
  const Grid grid = block.grid;
  const Element e(grid.size);
  if (e.y >= grid.size) return;
  const int x = grid.unwrap(e.x);
  const int y = grid.unwrap(e.y);
  const int z = block.first_z + e.z;
  block.real[std::size_t{1} * e.z * grid.size * grid.size + e.in_plane] *= scale * factor_at(factor, x * x + y * y, z);
}

LaunchShape per_cell(const Columns& columns, cudaStream_t stream) {
  return per_element(columns.count, columns.grid.size, stream);
}

std::size_t square(int size) { return std::size_t{1} * size * size; }

}  // namespace

void load_columns(Columns columns, PlaneStack stack, DeviceDivisor divisor, cudaStream_t stream) {
  launch(load_columns_kernel, per_cell(columns, stream), columns, stack, divisor);
}

void load_columns(Columns columns, const float* values, cudaStream_t stream) {
  launch(load_real_columns_kernel, per_cell(columns, stream), columns, values);
}

void filter_columns(Columns columns, DeviceDivisor divisor, bool normal, cudaStream_t stream) {
  launch(filter_columns_kernel, per_cell(columns, stream), columns, divisor, normal);
}

void store_columns(Columns columns, PlaneStack stack, bool within_reach, cudaStream_t stream) {
  launch(store_columns_kernel, per_element(columns.count, stack.count, stream), columns, stack, within_reach);
}

void store_columns(Columns columns, float* values, cudaStream_t stream) {
  launch(store_real_columns_kernel, per_cell(columns, stream), columns, values);
}

void load_planes(PlaneBlock block, PlaneStack stack, cudaStream_t stream) {
  launch(move_planes_kernel, per_element(block.grid.plane_voxels(), block.capacity, stream), block, stack, false);
}

void store_planes(PlaneBlock block, PlaneStack stack, cudaStream_t stream) {
  launch(move_planes_kernel, per_element(block.grid.plane_voxels(), block.count, stream), block, stack, true);
}

void pad_volume(PlaneBlock block, const float* volume, int box, cudaStream_t stream) {
  launch(pad_volume_kernel, per_element(square(block.grid.size), block.capacity, stream), block, volume, box);
}

void crop_volume(PlaneBlock block, float scale, DeviceFactor factor, float* volume, int box, cudaStream_t stream) {
  launch(crop_volume_kernel, per_element(square(box), block.count, stream), block, scale, factor, volume, box);
}

void scale_planes(PlaneBlock block, float scale, DeviceFactor factor, cudaStream_t stream) {
  launch(scale_planes_kernel, per_element(square(block.grid.size), block.count, stream), block, scale, factor);
}

}  // namespace recfourier::gpu
