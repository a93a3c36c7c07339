#include "gpu/volume_kernels.hpp"

#include <algorithm>

#include "gpu/launch.cuh"

namespace recfourier::gpu {
namespace {

constexpr int kThreads = 256;

/// One thread for each element of `planes` planes of `plane_size` elements.
LaunchShape per_element(std::size_t plane_size, int planes, cudaStream_t stream) {
  return {dim3(static_cast<unsigned>(divide_up(plane_size, kThreads)), planes), dim3(kThreads), stream};
}

/// This thread's place in such a launch, for rows of `row_length`. It is past the end if y is not below the row count.
struct Element {
  __device__ explicit Element(int row_length)
      : in_plane(blockIdx.x * kThreads + threadIdx.x),
        x(static_cast<int>(in_plane % row_length)),
        y(static_cast<int>(in_plane / row_length)),
        z(static_cast<int>(blockIdx.y)) {}
  unsigned in_plane;
  int x, y, z;
};

/// An element of the work spectrum, and its place in the sums.
struct Coefficient {
  __device__ explicit Coefficient(const WorkSpectrum& spectrum) {
    const Element e(spectrum.grid.row_length());
    if (e.y >= spectrum.grid.size) return;
    const int ky = spectrum.grid.unwrap(e.y);
    const int kz = spectrum.grid.unwrap(e.z);
    value = spectrum.data + e.z * spectrum.plane_stride + e.in_plane;
    index = spectrum.grid.index(e.x, ky, kz);
    length_sq = e.x * e.x + ky * ky + kz * kz;
  }

  /// round(|k|). A float's root can be one off in a large grid, and shell s holds s² - s < |k|² <= s² + s.
  __device__ int shell() const {
    const int s = __float2int_rn(sqrtf(static_cast<float>(length_sq)));
    return s + (length_sq > s * s + s ? 1 : 0) - (s > 0 && length_sq <= s * s - s ? 1 : 0);
  }

  float2* value = nullptr;
  std::size_t index = 0;
  int length_sq = 0;
};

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
__global__ void shell_kernel(Grid grid, const float* den, int shell_count, double* totals) {
  const int shell = static_cast<int>(blockIdx.x * kThreads + threadIdx.x);
  if (shell >= shell_count) return;
  const int kz = static_cast<int>(blockIdx.y) - grid.centre();
  const int outer = shell * shell + shell - kz * kz;
  const int inner = shell == 0 ? -1 : shell * shell - shell - kz * kz;
  double total = 0;
  for (int ky = -grid.reach(); ky <= grid.reach(); ++ky) {
    const float* row = den + grid.index(0, ky, kz);
    const int last = min(whole_root(outer - ky * ky), grid.reach());
    for (int kx = whole_root(inner - ky * ky) + 1; kx <= last; ++kx) total += (kx > 0 ? 2.0 : 1.0) * row[kx];
  }
  totals[std::size_t{blockIdx.y} * shell_count + shell] = total;
}

__global__ void divide_kernel(WorkSpectrum spectrum, const float2* values, DeviceDivisor divisor) {
  const Coefficient k(spectrum);
  if (k.value == nullptr) return;
  float2 result{0, 0};
  if (divisor.offset == nullptr || k.length_sq <= divisor.radius_sq) {
    result = values == nullptr ? *k.value : values[k.index];
    if (divisor.offset != nullptr) {
      const float den = divisor.den[k.index];
      const float total = den + divisor.offset[k.shell()];
      // A product, so that sums which overflowed stay NaN and are noticed.
      const float factor = den > divisor.least_den && total > 0 ? 1 / total : 0;
      result = {result.x * factor, result.y * factor};
    }
  }
  *k.value = result;
}

__global__ void apply_factors_kernel(WorkSpectrum spectrum, const float* factors, bool multiply) {
  const Coefficient k(spectrum);
  if (k.value == nullptr) return;
  const float2 value = multiply ? *k.value : float2{1, 0};
  const float factor = factors[k.index];
  *k.value = {value.x * factor, value.y * factor};
}

__global__ void store_factors_kernel(WorkSpectrum spectrum, const float* ridge, float* factors) {
  const Coefficient k(spectrum);
  if (k.value != nullptr) factors[k.index] = k.value->x + ridge[k.shell()];
}

/// A voxel of the padded box.
struct Point {
  __device__ explicit Point(const RealPlanes& planes) {
    const Grid grid = planes.grid;
    const Element e(grid.size);
    if (e.y >= grid.size) return;
    value = planes.data + std::size_t{1} * e.z * grid.size * grid.size + e.in_plane;
    x = grid.unwrap(e.x);
    y = grid.unwrap(e.y);
    z = grid.unwrap(planes.first + e.z);
  }

  __device__ int length_sq() const { return x * x + y * y + z * z; }
  __device__ bool within(int box) const {
    return min(x, min(y, z)) >= -(box / 2) && max(x, max(y, z)) <= (box - 1) / 2;
  }
  __device__ std::size_t index(int box) const {
    return (std::size_t{1} * (z + box / 2) * box + (y + box / 2)) * box + (x + box / 2);
  }

  float* value = nullptr;
  int x = 0, y = 0, z = 0;
};

__global__ void pad_volume_kernel(RealPlanes planes, const float* volume, int box) {
  const Point point(planes);
  if (point.value != nullptr) *point.value = point.within(box) ? volume[point.index(box)] : 0;
}

__global__ void crop_volume_kernel(RealPlanes planes, float scale, const float* radial, float* volume, int box) {
  const Point point(planes);
  if (point.value == nullptr || !point.within(box)) return;
  volume[point.index(box)] = *point.value * scale * (radial == nullptr ? 1 : radial[point.length_sq()]);
}

__global__ void scale_planes_kernel(RealPlanes planes, float scale, const float* radial) {
  const Point point(planes);
  if (point.value != nullptr) *point.value *= scale * radial[point.length_sq()];
}

LaunchShape per_coefficient(const WorkSpectrum& spectrum, cudaStream_t stream) {
  return per_element(spectrum.grid.plane_voxels(), spectrum.grid.size, stream);
}

LaunchShape per_point(const RealPlanes& planes, cudaStream_t stream) {
  return per_element(std::size_t{1} * planes.grid.size * planes.grid.size, planes.count, stream);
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

void plane_shell_totals(Grid grid, const float* den, int shell_count, double* totals, cudaStream_t stream) {
  launch(shell_kernel, per_element(shell_count, grid.size, stream), grid, den, shell_count, totals);
}

void divide_spectrum(WorkSpectrum spectrum, const float2* values, DeviceDivisor divisor, cudaStream_t stream) {
  launch(divide_kernel, per_coefficient(spectrum, stream), spectrum, values, divisor);
}

void apply_factors(WorkSpectrum spectrum, const float* factors, bool multiply, cudaStream_t stream) {
  launch(apply_factors_kernel, per_coefficient(spectrum, stream), spectrum, factors, multiply);
}

void store_factors(WorkSpectrum spectrum, const float* ridge, float* factors, cudaStream_t stream) {
  launch(store_factors_kernel, per_coefficient(spectrum, stream), spectrum, ridge, factors);
}

void pad_volume(RealPlanes planes, const float* volume, int box, cudaStream_t stream) {
  launch(pad_volume_kernel, per_point(planes, stream), planes, volume, box);
}

void crop_volume(RealPlanes planes, float scale, const float* radial, float* volume, int box, cudaStream_t stream) {
  launch(crop_volume_kernel, per_point(planes, stream), planes, scale, radial, volume, box);
}

void scale_planes(RealPlanes planes, float scale, const float* radial, cudaStream_t stream) {
  launch(scale_planes_kernel, per_point(planes, stream), planes, scale, radial);
}

}  // namespace recfourier::gpu
