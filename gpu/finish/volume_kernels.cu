#include "gpu/finish/volume_kernels.hpp"

#include <algorithm>

#include "gpu/runtime/elements.cuh"
#include "recfourier/core/samples.hpp"

namespace recfourier::gpu {
namespace {

constexpr int kThreads = kElementThreads;

__global__ void scale_and_add_kernel(float a, const float* x, float b, float* y, std::size_t size) {
  const std::size_t i = std::size_t{blockIdx.x} * kThreads + threadIdx.x;
  if (i < size) y[i] = a * x[i] + (b == 0 ? 0 : b * y[i]);
}

__global__ void dot_kernel(const float* a, const float* b, std::size_t size, double* parts) {
  double sum = 0;
  for (std::size_t i = blockIdx.x * kThreads + threadIdx.x; i < size; i += std::size_t{gridDim.x} * kThreads) {
    sum += static_cast<double>(a[i]) * b[i];
  }
  sum = block_reduce<kThreads>(sum, [](double& total, double other) { total += other; });
  if (threadIdx.x == 0) parts[blockIdx.x] = sum;
}

__global__ void orbit_kernel(Grid grid, const __grid_constant__ GridGroup group, float* num, float* den) {
  const int reach = grid.reach();
  const Element e(reach + 1);
  if (e.y <= 2 * reach) average_orbit(grid, group, e.x, e.y - reach, e.z - reach, num, den);
}

struct BlobByDistanceSq {
  static constexpr int kSize = 65;  // The radius is at most 8.
  int radius;
  float values[kSize];
};

__device__ void add_scaled(float& sum, float b, float value, bool /*mirrored*/) { sum += b * value; }
__device__ void add_scaled(float2& sum, float b, float2 value, bool mirrored) {
  sum = {sum.x + b * value.x, sum.y + (mirrored ? -b : b) * value.y};
}

template <class T>
__global__ void convolve_kernel(Grid grid, const __grid_constant__ BlobByDistanceSq blob, const T* in, T* out) {
  const Element e(grid.row_length());
  if (e.y >= grid.size) return;
  const int reach = grid.reach();
  const int kx = e.x;
  const int ky = e.y - grid.centre();
  const int kz = e.z - grid.centre();
  T sum{};
  if (kx <= reach && ky >= -reach && kz >= -reach) {
    for (int z = max(kz - blob.radius, -reach); z <= min(kz + blob.radius, reach); ++z) {
      for (int y = max(ky - blob.radius, -reach); y <= min(ky + blob.radius, reach); ++y) {
        for (int x = max(kx - blob.radius, -reach); x <= min(kx + blob.radius, reach); ++x) {
          const int distance_sq = (x - kx) * (x - kx) + (y - ky) * (y - ky) + (z - kz) * (z - kz);
          if (distance_sq >= BlobByDistanceSq::kSize) continue;
          add_scaled(sum, blob.values[distance_sq], in[x < 0 ? grid.index(-x, -y, -z) : grid.index(x, y, z)], x < 0);
        }
      }
    }
  }
  out[grid.index(kx, ky, kz)] = sum;
}

template <class T>
void launch_convolution(Grid grid, const Blob& blob, const T* in, T* out, cudaStream_t stream) {
  BlobByDistanceSq table{static_cast<int>(std::sqrt(blob.support_sq())), {}};
  for (int i = 0; i < BlobByDistanceSq::kSize; ++i) table.values[i] = static_cast<float>(blob.value(i));
  launch(convolve_kernel<T>, per_element(grid.plane_voxels(), grid.size, stream), grid, table, in, out);
}

/// The largest whole x with x² <= limit, or -1.
__device__ int whole_root(int limit) {
  if (limit < 0) return -1;
  const int x = __float2int_rn(sqrtf(static_cast<float>(limit)));
  return x * x > limit ? x - 1 : x;
}

/// A thread takes one shell of one plane, and walks the short run of it in each row.
__global__ void shell_kernel(Grid grid, const float2* num, DeviceDivisor divisor, int shell_count,
                             ShellTotals* totals) {
  const int shell = static_cast<int>(blockIdx.x * blockDim.x + threadIdx.x);
  if (shell >= shell_count) return;
  const int kz = static_cast<int>(blockIdx.y) - grid.centre();
  const int outer = shell * shell + shell - kz * kz;
  const int inner = shell == 0 ? -1 : shell * shell - shell - kz * kz;
  ShellTotals total;
  for (int ky = -grid.reach(); ky <= grid.reach(); ++ky) {
    const std::size_t row = grid.index(0, ky, kz);
    const int last = min(whole_root(outer - ky * ky), grid.reach());
    for (int kx = whole_root(inner - ky * ky) + 1; kx <= last; ++kx) {
      const double count = kx > 0 ? 2 : 1;
      const float den = divisor.den[row + kx];
      total.den += count * den;
      if (divisor.offset == nullptr || kx * kx + ky * ky + kz * kz > divisor.radius_sq) continue;
      const float q = reciprocal(divisor, den, shell);
      const float2 value = num[row + kx];
      total.power += count * (value.x * q * value.x + value.y * q * value.y);
      total.variance += count * (den * q * q);
    }
  }
  totals[std::size_t{blockIdx.y} * shell_count + shell] = total;
}

/// A block takes a small box of voxels, so that its turned image also lies close together.
constexpr int kRegridX = 8;
constexpr int kRegridY = 4;
constexpr int kRegridZ = 4;

/// What one turn brings to the voxel whose image is q: real part, imaginary part and weight.
__device__ void add_turn(const RegridJob& job, const RegridTurn& turn, const float (&q)[3], float (&total)[3]) {
  const int reach = job.grid.reach();
  // At the grid's edges the window slides inwards. The voxels that it gains are out of the blob's reach.
  const int x = max(0, min(__float2int_rd(q[0]) - 1, reach - 3));
  const int y = max(-reach, min(__float2int_rd(q[1]) - 1, reach - 3));
  const int low_z = job.window.flat ? __float2int_rd(q[2] + 0.5F) : __float2int_rd(q[2]) - 1;
  const int high_z = job.window.flat ? low_z : low_z + 3;
  const float edge_share = x == 0 ? 0.5F : 1;
  for (int z = max(low_z, job.first_z); z <= min(high_z, job.last_z); ++z) {
    const float dz = static_cast<float>(z) - q[2];
    const float plane_room = fmaf(-dz, dz, job.window.support_sq);
    if (plane_room <= 0) continue;
    float2 value{0, 0};
    const std::size_t corner = job.grid.index(x, y, z - job.first_z - job.grid.centre());
#pragma unroll
    for (int row = 0; row < kRegridTaps; ++row) {
      const float dy = static_cast<float>(y + row) - q[1];
      const std::size_t start = corner + row * job.grid.row_length();
#pragma unroll
      for (int column = 0; column < kRegridTaps; ++column) {
        const float dx = static_cast<float>(x + column) - q[0];
        const float s = fmaf(-dx, dx, fmaf(-dy, dy, plane_room));
        if (s <= 0) continue;
        float b = job.window.coefficients[kRegridDegree];
#pragma unroll
        for (int i = kRegridDegree - 1; i >= 0; --i) b = fmaf(b, s, job.window.coefficients[i]);
        if (column == 0) b *= edge_share;
        const float2 num = __ldg(job.from_num + start + column);
        value = {fmaf(b, num.x, value.x), fmaf(b, num.y, value.y)};
        total[2] = fmaf(b, __ldg(job.from_den + start + column), total[2]);
      }
    }
    float sine = 0;
    float cosine = 1;
    if (turn.turns_per_plane != 0) detail::sincos_turns(-turn.turns_per_plane * static_cast<float>(z), sine, cosine);
    total[0] += value.x * cosine - value.y * sine;
    total[1] += turn.imaginary_sign * (value.x * sine + value.y * cosine);
  }
}

__global__ void regrid_kernel(const __grid_constant__ RegridJob job) {
  constexpr float kRadius = 0.5F * kRegridTaps;
  const Grid grid = job.grid;
  const int across = (grid.row_length() + kRegridX - 1) / kRegridX;
  const int kx = static_cast<int>(blockIdx.x % across * kRegridX + threadIdx.x % kRegridX);
  const int ky = static_cast<int>(blockIdx.x / across * kRegridY + threadIdx.x / kRegridX) - grid.centre();
  const int kz = static_cast<int>(blockIdx.y * kRegridZ + threadIdx.y) - grid.centre();
  if (kx > grid.centre() || ky > grid.reach() || kz > grid.reach()) return;

  float total[3] = {};
  bool touched = false;
  const bool held = max(kx, -min(ky, kz)) <= grid.reach() && kx * kx + ky * ky + kz * kz <= job.window.radius_sq;
  for (int i = 0; held && i < job.turn_count; ++i) {
    const RegridTurn& turn = job.turns[i];
    float q[3];
    for (int axis = 0; axis < 3; ++axis) {
      q[axis] = turn.rows[axis][0] * static_cast<float>(kx) + turn.rows[axis][1] * static_cast<float>(ky) +
                turn.rows[axis][2] * static_cast<float>(kz);
    }
    if (q[0] <= -kRadius || q[2] <= static_cast<float>(job.first_z) - kRadius ||
        q[2] >= static_cast<float>(job.last_z) + kRadius) {
      continue;
    }
    add_turn(job, turn, q, total);
    touched = true;
  }
  if (job.adds && !touched) return;
  const std::size_t index = grid.index(kx, ky, kz);
  const float2 before = job.adds ? job.num[index] : float2{0, 0};
  job.num[index] = {before.x + total[0], before.y + total[1]};
  job.den[index] = (job.adds ? job.den[index] : 0) + total[2];
}

}  // namespace

cudaError_t kernel_status() {
  cudaFuncAttributes attributes{};
  return cudaFuncGetAttributes(&attributes, scale_and_add_kernel);
}

void scale_and_add(float a, const float* x, float b, float* y, std::size_t size, cudaStream_t stream) {
  launch(scale_and_add_kernel, per_element(size, 1, stream), a, x, b, y, size);
}

int dot_parts(const float* a, const float* b, std::size_t size, double* parts, cudaStream_t stream) {
  const int count = static_cast<int>(std::min<std::size_t>(kDotParts, divide_up(size, 64 * kThreads)));
  launch(dot_kernel, {dim3(count), dim3(kThreads), stream}, a, b, size, parts);
  return count;
}

void average_orbits(Grid grid, const GridGroup& group, float2* num, float* den, cudaStream_t stream) {
  const int side = 2 * grid.reach() + 1;
  launch(orbit_kernel, per_element(std::size_t{1} * side * (grid.reach() + 1), side, stream), grid, group, &num->x,
         den);
}

void convolve(Grid grid, const Blob& blob, const float2* in, float2* out, cudaStream_t stream) {
  launch_convolution(grid, blob, in, out, stream);
}

void convolve(Grid grid, const Blob& blob, const float* in, float* out, cudaStream_t stream) {
  launch_convolution(grid, blob, in, out, stream);
}

void plane_shell_totals(Grid grid, const float2* num, DeviceDivisor divisor, int shell_count, ShellTotals* totals,
                        cudaStream_t stream) {
  constexpr int kShells = 64;
  launch(shell_kernel, {dim3(divide_up(shell_count, kShells), grid.size), dim3(kShells), stream}, grid, num, divisor,
         shell_count, totals);
}

void regrid(const RegridJob& job, cudaStream_t stream) {
  const dim3 blocks(divide_up(job.grid.row_length(), kRegridX) * divide_up(job.grid.size, kRegridY),
                    divide_up(job.grid.size, kRegridZ));
  launch(regrid_kernel, {blocks, dim3(kRegridX * kRegridY, kRegridZ), stream}, job);
}

}  // namespace recfourier::gpu
