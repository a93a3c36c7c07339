#include "gpu/insert/brick_kernels.hpp"

#include <algorithm>

#include "gpu/insert/gather.cuh"
#include "gpu/runtime/launch.cuh"

namespace recfourier::gpu {

extern __shared__ float2 brick_memory[];

namespace {

constexpr int kThreads = kBrickA * kBrickB;

/// Finds, 32 at a time, the slices that cut a warp's box. All lanes get the same answers.
class SliceFinder {
 public:
  __device__ SliceFinder(const BrickJob& job, float a, float b, float c, float thickness, int part, int parts)
      : job_(job), a_(a), b_(b), c_(c), thickness_(thickness), step_(parts * kWarp), start_(part * kWarp - step_) {}

  /// The next one's index, or -1.
  __device__ int next() {
    while (pending_ == 0) {
      start_ += step_;
      if (start_ >= job_.slice_count) return -1;
      const int index = start_ + static_cast<int>(threadIdx.x % kWarp);
      bool cuts = false;
      if (index < job_.slice_count) {
        const SliceNormal n = job_.normals[index];
        const float extent =
            0.5F * ((kWarpA - 1) * fabsf(n.a) + (kWarpB - 1) * fabsf(n.b) + static_cast<float>(job_.depth - 1) * n.c);
        cuts = fabsf(n.a * a_ + n.b * b_ + n.c * c_) <= extent + thickness_;
      }
      pending_ = __ballot_sync(kWholeWarp, cuts);
    }
    const int index = start_ + __ffs(static_cast<int>(pending_)) - 1;
    pending_ &= pending_ - 1;
    return index;
  }

 private:
  const BrickJob& job_;
  float a_, b_, c_;
  float thickness_;
  int step_;
  int start_;
  unsigned pending_ = 0;
};

/// One voxel of each thread's column. A brick is `depth` of these.
struct Layer {
  float2 num[kThreads];
  float den[kThreads];

  /// A mirrored voxel takes the conjugate, through `imaginary_weight`.
  __device__ void add(const Total& total, float weight, float imaginary_weight) {
    float2& value = num[threadIdx.x];
    value = {fmaf(weight, total.re, value.x), fmaf(imaginary_weight, total.im, value.y)};
    den[threadIdx.x] = fmaf(weight, total.weight, den[threadIdx.x]);
  }
};

__device__ Layer& layer(int at) { return reinterpret_cast<Layer*>(brick_memory)[at]; }

/// One thread's voxels.
struct Column {
  float a, b;
  int first_c;      ///< The brick's.
  float low, high;  ///< The part of it that the grid holds. It may be empty.

  __device__ Layer& at(float c) const { return layer(Rounded(c).whole - first_c); }
  __device__ float across(const float (&row)[3]) const { return fmaf(row[0], a, row[1] * b); }
};

__device__ const uint2* samples_of(const BrickJob& job, const SlicePlane& slice) {
  return opaque(job.samples + std::size_t{slice.spectrum} * job.spectrum_stride);
}

__device__ void add_nearest(const BrickJob& job, int index, const Column& column) {
  const NearestForms& forms = job.nearest[index];
  const float c = NearestGather::nearest(forms.crossing, column.a, column.b, 0);
  if (c < column.low || c > column.high) return;
  const float u = NearestGather::nearest(forms.u, column.a, column.b, c);
  const float v = NearestGather::nearest(forms.v, column.a, column.b, c);
  if (fmaf(u, u, v * v) > job.rim_sq) return;
  const SlicePlane& slice = job.planes[index];
  const int place = Rounded(u < 0 ? -v : v).whole * job.pitch + Rounded(fabsf(u)).whole;
  const Sample sample = unpack(__ldg(samples_of(job, slice) + place));
  column.at(c).add({sample.re, sample.im, sample.weight}, slice.weight, u < 0 ? -slice.weight : slice.weight);
}

/// Tries every voxel within `thickness` of the slice's tangent plane.
__device__ void add_curved(const BrickJob& job, int index, const Column& column, float thickness) {
  const SliceNormal n = job.normals[index];
  const SlicePlane slice = job.planes[index];
  const float base_height = fmaf(n.a, column.a, n.b * column.b);
  const float high = fminf(column.high, (thickness - base_height) * n.inverse_c);
#pragma unroll 1
  for (float c = fmaxf(column.low, ceilf((-thickness - base_height) * n.inverse_c)); c <= high; c += 1) {
    const float u = fmaf(slice.u[2], c, column.across(slice.u));
    const float v = fmaf(slice.v[2], c, column.across(slice.v));
    if (fmaf(u, u, v * v) > job.rim_sq) continue;
    const float sign = u < 0 ? -1.0F : 1.0F;
    const Place place{sign * u, sign * v, sign * fmaf(n.c, c, base_height)};
    column.at(c).add(TableGather::at(job, slice, samples_of(job, slice), place), slice.weight, sign * slice.weight);
  }
}

template <class Gather>
__device__ void add_blobs(const BrickJob& job, int index, const Column& column) {
  const SliceNormal n = job.normals[index];
  const SlicePlane slice = job.planes[index];
  const float base_height = fmaf(n.a, column.a, n.b * column.b);
  float inverse_slope = n.inverse_c;
  float crossing = -base_height * inverse_slope;

  // The whole column is mirrored or not, by where it crosses the plane. The apron covers the voxels that drift over.
  const float sign = fmaf(slice.u[2], crossing, column.across(slice.u)) < 0 ? -1.0F : 1.0F;
  const float2 base{sign * column.across(slice.u), sign * column.across(slice.v)};
  const float2 step{sign * slice.u[2], sign * slice.v[2]};
  const auto place = [&](float c) {
    const float height = fmaf(n.c, c, base_height);
    return Place{fmaf(step.x, c, base.x), fmaf(step.y, c, base.y),
                 Gather::kReach == Reach::bent_blob ? sign * height : height};
  };
  constexpr bool kBent = Gather::kReach == Reach::bent_blob;
  const Place flat = place(crossing);
  if (kBent && fmaf(flat.u, flat.u, flat.v * flat.v) > 2 * job.rim_sq) return;
  const float near = fmaf(sign * slice.curvature * form(slice, flat.u, flat.v), inverse_slope, crossing);
  const Bend bend(slice, near, place(near), {step.x, step.y, sign * n.c});
  if constexpr (kBent) {  // One step of Newton's method finds the bent slice.
    const float inverse_rate = __fdividef(1, bend.rate);
    inverse_slope = sign * inverse_rate;
    crossing = fmaf(-bend.height, inverse_rate, near);
  }
  const Place middle = place(crossing);
  const float radius_sq = fmaf(middle.u, middle.u, middle.v * middle.v);
  if (radius_sq > job.rim_sq) return;

  const uint2* samples = samples_of(job, slice);
  const float weight = slice.weight * job.polynomial.scale;
  const auto add_voxel = [&](auto gather, float c) {
    const Falloff falloff = kBent ? bend.at(slice, c) : Falloff::flat(slice, place(c));
    column.at(c).add(gather.at(job, falloff, samples, place(c)), weight, sign * weight);
  };
  const float low = fmaxf(column.low, ceilf(fmaf(-job.blob_voxels, inverse_slope, crossing)));
  const float high = fminf(column.high, floorf(fmaf(job.blob_voxels, inverse_slope, crossing)));
  // The voxels nearest the slice take all taps, and every lane takes equally many. The rest need a tap less each way.
  const float inner_count = ceilf(2 * job.outer_height * inverse_slope);
  const float inner_first = ceilf(fmaf(-0.5F, inner_count, crossing));
  const float inner_low = fminf(fmaxf(low, inner_first), high + 1);
  const float inner_end = fmaxf(fminf(high + 1, inner_first + inner_count), inner_low);
  const float skipped = inner_end - inner_low;
  const auto add_voxels = [&](auto gather) {
    using Outer = typename decltype(gather)::Outer;
#pragma unroll 1
    for (float c = inner_low; c < inner_end; c += 1) add_voxel(gather, c);
#pragma unroll 1
    for (float c = low; c <= high - skipped; c += 1) add_voxel(Outer{}, c < inner_low ? c : c + skipped);
  };
  if (job.odd_offset == 0) return add_voxels(Gather{});
  if (radius_sq > job.odd_rim_sq) return add_voxels(typename Gather::Checkered{});
  add_voxels(typename Gather::BothHalves{});
}

/// Adds a warp's columns to the grid, with neighbouring lanes on neighbouring addresses.
template <int Run>
__device__ void flush(const BrickJob& job, int first_a, int first_b, int first_c) {
  const int lane = static_cast<int>(threadIdx.x % kWarp);
#pragma unroll 4
  for (int step = 0; step < job.depth; ++step) {
    const int owner = lane / Run + step % Run * (kWarp / Run);
    const int at = lane % Run + step / Run * Run;
    const int a = first_a + owner % kWarpA;
    const int b = first_b + owner / kWarpA;
    const int c = first_c + at;
    if (a < job.a.low || a > job.a.high || b < job.b.low || b > job.b.high || c < job.c.low || c > job.c.high) continue;
    const std::ptrdiff_t index = job.origin + a * job.a.stride + b * job.b.stride + c * job.c.stride;
    const int thread = static_cast<int>(threadIdx.x) - lane + owner;
    const float2 num = job.num[index];
    const float den = job.den[index];
    job.num[index] = {num.x + layer(at).num[thread].x, num.y + layer(at).num[thread].y};
    job.den[index] = den + layer(at).den[thread];
  }
}

/// Enough to hide the loads' latency. It limits the registers, and the bricks' depth.
constexpr int kBlocksPerMultiprocessor = 5;

template <class Gather>
__global__ void __launch_bounds__(kThreads, kBlocksPerMultiprocessor)
    brick_kernel(const __grid_constant__ BrickJob job) {
  const Brick brick = job.bricks[blockIdx.x];
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const bool crowded = brick.crowded;
  const int first_a = brick.a + (crowded ? 0 : warp % kPatchesA * kWarpA);
  const int first_b = brick.b + (crowded ? 0 : warp / kPatchesA * kWarpB);
  const int a = first_a + lane % kWarpA;
  const int b = first_b + lane / kWarpA;
  const bool held = a >= job.a.low && a <= job.a.high && b >= job.b.low && b <= job.b.high;
  const Column column{static_cast<float>(a), static_cast<float>(b), brick.c,
                      static_cast<float>(max(int{brick.c}, job.c.low)),
                      static_cast<float>(held ? min(brick.c + job.depth - 1, job.c.high) : brick.c - 1)};

  const float centre_a = static_cast<float>(first_a) + 0.5F * (kWarpA - 1);
  const float centre_b = static_cast<float>(first_b) + 0.5F * (kWarpB - 1);
  const float centre_c = static_cast<float>(brick.c) + 0.5F * static_cast<float>(job.depth - 1);
  float thickness = job.blob_voxels;
  if constexpr (Gather::kReach == Reach::curved_blob || Gather::kReach == Reach::bent_blob) {
    // A sample that touches this box is no farther from the origin than this, and is curvature · that² high at most.
    const float farthest = sqrtf(centre_a * centre_a + centre_b * centre_b + centre_c * centre_c) +
                           0.5F * static_cast<float>(kWarpA + job.depth) + job.blob_voxels;
    thickness += job.most_curvature * farthest * farthest;
  }
  SliceFinder finder(job, centre_a, centre_b, centre_c, thickness + 0.01F, crowded ? warp : 0, crowded ? kPatches : 1);
  int index = finder.next();
  if (index < 0 && !crowded) return;

  for (int at = 0; at < job.depth; ++at) {
    layer(at).num[threadIdx.x] = {0, 0};
    layer(at).den[threadIdx.x] = 0;
  }
  for (; index >= 0; index = finder.next()) {
    if constexpr (Gather::kReach == Reach::nearest) {
      add_nearest(job, index, column);
    } else if constexpr (Gather::kReach == Reach::curved_blob) {
      add_curved(job, index, column, thickness);
    } else {
      add_blobs<Gather>(job, index, column);
    }
  }
  if (crowded) {
    __syncthreads();
    if (warp > 0) return;
    for (int at = 0; at < job.depth; ++at) {
      Layer& sums = layer(at);
      for (int other = lane + kWarp; other < kThreads; other += kWarp) {
        sums.add({sums.num[other].x, sums.num[other].y, sums.den[other]}, 1, 1);
      }
    }
  }
  __syncwarp();
  if (job.c.stride == 1) {
    flush<4>(job, first_a, first_b, brick.c);
  } else {
    flush<1>(job, first_a, first_b, brick.c);
  }
}

using Kernel = void (*)(BrickJob);

/// Also gives the job the kernel's polynomial.
Kernel choose_kernel(BrickJob& job, const BrickVariant& variant) {
  using enum Shape;
  if (job.nearest != nullptr) return brick_kernel<NearestGather>;
  const auto fits = [&](int taps, int degree) {
    for (const MonicPolynomial& polynomial : variant.polynomials) {
      if (polynomial.degree == degree) job.polynomial = polynomial;
    }
    return job.taps == taps && job.polynomial.degree == degree;
  };
  if (job.most_curvature == 0) {
    if (fits(3, kNestedSquares) && variant.unit_metric) return brick_kernel<PolynomialGather<3, kNestedSquares, unit>>;
    if (fits(3, 7)) return brick_kernel<PolynomialGather<3, 7, stretched>>;
    if (fits(4, 9) && variant.unit_metric) return brick_kernel<PolynomialGather<4, 9, unit>>;
    if (fits(4, 6)) return brick_kernel<PolynomialGather<4, 6, stretched>>;
    if (fits(4, BlobPolynomial::kMaxDegree))
      return brick_kernel<PolynomialGather<4, BlobPolynomial::kMaxDegree, stretched>>;
  } else if (variant.gently_bent) {
    if (fits(3, 6)) return brick_kernel<PolynomialGather<3, 6, bent>>;
    if (fits(4, 6)) return brick_kernel<PolynomialGather<4, 6, bent>>;
  }
  return brick_kernel<TableGather>;
}

}  // namespace

int brick_depth(std::size_t shared_bytes) {
  constexpr std::size_t kDriverBytes = 1024;  // It keeps these of each block's share.
  const std::size_t layers = (shared_bytes / kBlocksPerMultiprocessor - kDriverBytes) / sizeof(Layer);
  return static_cast<int>(std::clamp<std::size_t>(layers / 4 * 4, 8, 24));
}

void insert_bricks(BrickJob job, int brick_count, const BrickVariant& variant, cudaStream_t stream) {
  const Kernel kernel = choose_kernel(job, variant);
  launch(kernel, {dim3(brick_count), dim3(kThreads), stream, job.depth * sizeof(Layer)}, job);
}

}  // namespace recfourier::gpu
