#include "gpu/project/projection_kernels.hpp"

#include "gpu/runtime/elements.cuh"
#include "recfourier/core/projector.hpp"

namespace recfourier::gpu {
namespace {

__global__ void pad_planes_kernel(const float* voxels, const float* correction, int box, int first_z, Grid grid,
                                  float* frames) {
  const Element at(grid.size);
  if (at.y >= grid.size) return;
  const int x = grid.unwrap(at.x) + box / 2;
  const int y = grid.unwrap(at.y) + box / 2;
  const bool inside = x >= 0 && x < box && y >= 0 && y < box;
  frames[std::size_t{1} * at.z * grid.size * grid.size + at.in_plane] =
      inside ? voxels[(std::size_t{1} * at.z * box + y) * box + x] * correction[x] * correction[y] *
                   correction[first_z + at.z]
             : 0;
}

__device__ float2& element_of(const RowChunk& chunk, const Element& at) {
  return chunk.columns[std::size_t{1} * at.z * chunk.rows * chunk.grid.row_length() + at.in_plane];
}

__global__ void pad_rows_kernel(const float2* planes, const __grid_constant__ RowChunk chunk) {
  const Grid grid = chunk.grid;
  const Element at(grid.row_length());
  if (at.y >= chunk.rows) return;
  const int row = chunk.first_row + at.y;
  const int z = grid.unwrap(at.z) + chunk.box / 2;
  element_of(chunk, at) = row < grid.size && z >= 0 && z < chunk.box
                              ? planes[z * grid.plane_voxels() + row * grid.row_length() + at.x]
                              : float2{0, 0};
}

__global__ void store_rows_kernel(const __grid_constant__ RowChunk chunk, SpectrumCells cells, float2* spectrum) {
  const Grid grid = chunk.grid;
  const Element at(grid.row_length());
  if (at.y >= chunk.rows || chunk.first_row + at.y >= grid.size) return;
  const int ky = grid.unwrap(chunk.first_row + at.y);
  const int kz = grid.unwrap(at.z);
  if (at.x > grid.reach() || min(ky, kz) < -grid.reach()) return;
  const float2 value = element_of(chunk, at);
  spectrum[SpectrumCells::along_x(at.x) + cells.along_y(ky) + cells.along_z(kz)] = value;
  if (at.x == 1) spectrum[SpectrumCells::along_x(-1) + cells.along_y(-ky) + cells.along_z(-kz)] = {value.x, -value.y};
}

/// The spline's three voxels along one axis.
struct Taps {
  __device__ Taps(float q, float limit) {
    constexpr auto kGamma = static_cast<float>(kSplineGamma);
    q = fmaxf(fminf(q, limit), -limit);
    const float nearest = rintf(q - copysignf(static_cast<float>(kSplineTieVoxels), q));
    const float t = q - nearest;
    lowest = static_cast<int>(nearest) - 1;
    weights[0] = 0.5F * (0.5F - t) * (0.5F - t) + kGamma;
    weights[1] = (0.75F - 2 * kGamma) - t * t;
    weights[2] = 0.5F * (0.5F + t) * (0.5F + t) + kGamma;
  }
  int lowest;
  float weights[3];
};

__device__ inline void add_weighted(float2& total, float weight, float2 value) {
  total = {total.x + weight * value.x, total.y + weight * value.y};
}

__device__ inline float2 interpolate(const float2* spectrum, const SpectrumCells& cells, const float (&q)[3]) {
  const float sign = q[0] < 0 ? -1.0F : 1.0F;
  const auto limit = static_cast<float>(cells.extent - 1);
  const Taps x(sign * q[0], limit);
  const Taps y(sign * q[1], limit);
  const Taps z(sign * q[2], limit);
  float2 total{0, 0};
#pragma unroll
  for (int k = 0; k < 3; ++k) {
    const float2* plane = spectrum + cells.along_z(z.lowest + k);
    float2 in_plane{0, 0};
#pragma unroll
    for (int j = 0; j < 3; ++j) {
      float2 in_row{0, 0};
#pragma unroll
      for (int i = 0; i < 3; ++i) {
        add_weighted(in_row, x.weights[i],
                     __ldg(plane + (cells.along_y(y.lowest + j) + SpectrumCells::along_x(x.lowest + i))));
      }
      add_weighted(in_plane, y.weights[j], in_row);
    }
    add_weighted(total, z.weights[k], in_plane);
  }
  return {total.x, sign * total.y};
}

// A block takes a square of samples, a strip at a time. A warp then has a patch, whose voxels lie in few cells.
constexpr int kSquare = 32;
constexpr int kStrip = 4;
/// Fewer registers would leave too few loads in flight, and more too few warps.
constexpr int kResidentBlocks = 6;

template <SliceKind Kind>
__device__ inline float2 slice_value(const SliceJob& job, const View& view, int px, int py) {
  constexpr bool kPlain = Kind == SliceKind::plain;
  constexpr int kBands = Kind == SliceKind::side_bands ? 2 : 1;
  const SpectrumTerms& terms = view.terms;
  const OpticsTerms* optics = job.optics + terms.optics;
  SampleRule rule = job.rule;  // What is constant here, the compiler drops from make_sample().
  rule.density = Density::flat;
  if (!kPlain) rule.ctf = CtfMode::weighted;
  Sample bands[2] = {};
  bands[0] = make_sample<kPlain>(rule, terms, optics, job.mtf_gains, px, py, 1, 0, kBands == 2 ? &bands[1] : nullptr);
  const float gain = Kind == SliceKind::general && optics->premultiplied ? bands[0].weight : 1;

  const auto x = static_cast<float>(px);
  const auto y = static_cast<float>(py);
  const float k2 = (terms.k2_xx * x + terms.k2_xy * y) * x + terms.k2_yy * y * y;
  float2 total{0, 0};
#pragma unroll
  for (int band = 0; band < kBands; ++band) {
    float q[3];
#pragma unroll
    for (int i = 0; i < 3; ++i) {
      q[i] = x * view.along_x[i] + y * view.along_y[i];
      if (kBands == 2) q[i] += (band == 0 ? k2 : -k2) * view.bend[i];
    }
    const float2 v = interpolate(job.spectra + view.map * job.spectrum_voxels, job.cells, q);
    const Sample g = bands[band];
    add_weighted(total, gain, {v.x * g.re + v.y * g.im, v.y * g.re - v.x * g.im});
  }
  return total;
}

template <SliceKind Kind>
__global__ void __launch_bounds__(kStrip* kSquare, kResidentBlocks)
    slice_kernel(const __grid_constant__ SliceJob job, int squares_x) {
  const int row = static_cast<int>(blockIdx.x / squares_x * kSquare + threadIdx.y);
  if (row >= job.frame.size) return;
  const int py = job.frame.unwrap(row);
  const View view = job.views[blockIdx.y];
  float2* out = job.slices + blockIdx.y * job.frame.plane_voxels() + row * job.frame.row_length();
  const int first = static_cast<int>(blockIdx.x % squares_x) * kSquare;
  const int end = min(first + kSquare, job.frame.row_length());
  for (int px = first + static_cast<int>(threadIdx.x); px < end; px += kStrip) {
    // A streaming store leaves the cache to the voxels.
    __stcs(out + px,
           job.rule.keeps(px, py) && view.terms.keeps(px, py) ? slice_value<Kind>(job, view, px, py) : float2{0, 0});
  }
}

__global__ void crop_kernel(const float* frames, Grid frame, int box, float* images) {
  const Element at(box);
  if (at.y >= box) return;
  images[std::size_t{1} * at.z * box * box + at.in_plane] =
      frames[(std::size_t{1} * at.z * frame.size + frame.wrap(at.y - box / 2)) * frame.size +
             frame.wrap(at.x - box / 2)];
}

LaunchShape per_element_of(const RowChunk& chunk, cudaStream_t stream) {
  return per_element(std::size_t{1} * chunk.rows * chunk.grid.row_length(), chunk.grid.size, stream);
}

}  // namespace

void pad_map_planes(const float* voxels, const float* correction, int box, int first_z, int count, Grid grid,
                    float* frames, cudaStream_t stream) {
  launch(pad_planes_kernel, per_element(std::size_t{1} * grid.size * grid.size, count, stream), voxels, correction, box,
         first_z, grid, frames);
}

void pad_map_rows(const float2* planes, const RowChunk& chunk, cudaStream_t stream) {
  launch(pad_rows_kernel, per_element_of(chunk, stream), planes, chunk);
}

void store_map_rows(const RowChunk& chunk, SpectrumCells cells, float2* spectrum, cudaStream_t stream) {
  launch(store_rows_kernel, per_element_of(chunk, stream), chunk, cells, spectrum);
}

void read_slices(const SliceJob& job, int count, SliceKind kind, cudaStream_t stream) {
  const int squares_x = divide_up(job.frame.row_length(), kSquare);
  const dim3 blocks(squares_x * divide_up(job.frame.size, kSquare), count);
  launch(kind == SliceKind::plain     ? slice_kernel<SliceKind::plain>
         : kind == SliceKind::general ? slice_kernel<SliceKind::general>
                                      : slice_kernel<SliceKind::side_bands>,
         {blocks, dim3(kStrip, kSquare), stream}, job, squares_x);
}

void crop_frames(const float* frames, Grid frame, int box, int count, float* images, cudaStream_t stream) {
  launch(crop_kernel, per_element(std::size_t{1} * box * box, count, stream), frames, frame, box, images);
}

}  // namespace recfourier::gpu
