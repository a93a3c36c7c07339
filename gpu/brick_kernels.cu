#include "gpu/brick_kernels.hpp"

#include "gpu/gather.cuh"
#include "gpu/launch.cuh"

namespace recfourier::gpu {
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
        const float extent = 0.5F * ((kWarpA - 1) * fabsf(n.a) + (kWarpB - 1) * fabsf(n.b) + (kBrickC - 1) * n.c);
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

struct BrickSums {
  float2 num[kBrickC][kThreads];
  float den[kBrickC][kThreads];

  /// Adds to this thread's voxel `at`. A mirrored voxel takes the conjugate.
  __device__ void add(int at, const Total& total, float weight, bool mirrored) {
    float2& value = num[at][threadIdx.x];
    value = {fmaf(weight, total.re, value.x), fmaf(mirrored ? -weight : weight, total.im, value.y)};
    den[at][threadIdx.x] = fmaf(weight, total.weight, den[at][threadIdx.x]);
  }
};

/// One thread's voxels.
struct Column {
  float a, b;
  int first_c;    ///< The brick's.
  int low, high;  ///< The part of it that the grid holds. It may be empty.
};

__device__ void add_nearest(const BrickJob& job, int index, const Column& column, BrickSums& sums) {
  const NearestForms& forms = job.nearest[index];
  const float c = NearestGather::nearest(forms.crossing, column.a, column.b, 0);
  const int voxel = Rounded(c).whole;
  if (voxel < column.low || voxel > column.high) return;
  const float u = NearestGather::nearest(forms.u, column.a, column.b, c);
  const float v = NearestGather::nearest(forms.v, column.a, column.b, c);
  if (fmaf(u, u, v * v) > job.rim_sq) return;
  const SlicePlane& slice = job.planes[index];
  const int sample = Rounded(u < 0 ? -v : v).whole * job.pitch + Rounded(fabsf(u)).whole;
  const float2 value = __ldg(job.values + std::size_t{slice.spectrum} * job.value_stride + sample);
  const float weight = __ldg(job.weights + std::size_t{slice.spectrum} * job.weight_stride + sample);
  sums.add(voxel - column.first_c, {value.x, value.y, weight}, slice.weight, u < 0);
}

template <class Gather>
__device__ void add_blobs(const BrickJob& job, int index, const Column& column, float thickness, BrickSums& sums) {
  const SliceNormal n = job.normals[index];
  const SlicePlane slice = job.planes[index];
  const float base_u = fmaf(slice.u[0], column.a, slice.u[1] * column.b);
  const float base_v = fmaf(slice.v[0], column.a, slice.v[1] * column.b);
  const float base_height = fmaf(n.a, column.a, n.b * column.b);
  const float2* values = opaque(job.values + std::size_t{slice.spectrum} * job.value_stride);
  const float* weights = opaque(job.weights + std::size_t{slice.spectrum} * job.weight_stride);

  const auto add_voxel = [&](auto gather, int c) {
    const float u = fmaf(slice.u[2], static_cast<float>(c), base_u);
    const float v = fmaf(slice.v[2], static_cast<float>(c), base_v);
    if (fmaf(u, u, v * v) > job.rim_sq) return;
    const float height = fmaf(n.c, static_cast<float>(c), base_height);
    const bool mirrored = u < 0;
    const bool below = mirrored && Gather::kReach == Reach::curved_blob;  // A flat slice sees only height².
    const Total total = gather.at(job, slice, values, weights, {fabsf(u), mirrored ? -v : v, below ? -height : height});
    sums.add(c - column.first_c, total, slice.weight, mirrored);
  };

  const float crossing = -base_height * n.inverse_c;
  const int low = max(column.low, __float2int_ru(fmaf(-thickness, n.inverse_c, crossing)));
  const int high = min(column.high, __float2int_rd(fmaf(thickness, n.inverse_c, crossing)));
  if constexpr (Gather::kReach == Reach::flat_blob) {
    // The voxels nearest the slice take all taps, and every lane takes equally many. The rest need a tap less each way.
    const int inner_count = __float2int_ru(2 * job.outer_height * n.inverse_c);
    const int inner_first = __float2int_ru(fmaf(-0.5F, static_cast<float>(inner_count), crossing));
    const int inner_low = min(max(low, inner_first), high + 1);
    const int inner_end = max(min(high + 1, inner_first + inner_count), inner_low);
#pragma unroll 1
    for (int c = inner_low; c < inner_end; ++c) add_voxel(Gather{}, c);
    const int skipped = inner_end - inner_low;
#pragma unroll 1
    for (int c = low; c <= high - skipped; ++c) add_voxel(typename Gather::Outer{}, c < inner_low ? c : c + skipped);
  } else {
#pragma unroll 1
    for (int c = low; c <= high; ++c) add_voxel(Gather{}, c);
  }
}

/// Adds a warp's columns to the grid, with neighbouring lanes on neighbouring addresses.
__device__ void flush(const BrickJob& job, int first_a, int first_b, int first_c, const BrickSums& sums) {
  constexpr int kRun = 8;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const bool along_columns = job.c.stride == 1;
#pragma unroll 4
  for (int step = 0; step < kBrickC; ++step) {
    const int owner = along_columns ? lane / kRun + step % kRun * (kWarp / kRun) : lane;
    const int at = along_columns ? lane % kRun + step / kRun * kRun : step;
    const int a = first_a + owner % kWarpA;
    const int b = first_b + owner / kWarpA;
    const int c = first_c + at;
    if (a < job.a.low || a > job.a.high || b < job.b.low || b > job.b.high || c < job.c.low || c > job.c.high) continue;
    const std::ptrdiff_t index = job.origin + a * job.a.stride + b * job.b.stride + c * job.c.stride;
    const int thread = static_cast<int>(threadIdx.x) - lane + owner;
    const float2 num = job.num[index];
    const float den = job.den[index];
    job.num[index] = {num.x + sums.num[at][thread].x, num.y + sums.num[at][thread].y};
    job.den[index] = den + sums.den[at][thread];
  }
}

/// Blocks is how many should fit on a multiprocessor, which limits their registers.
template <class Gather, int Blocks>
__global__ void __launch_bounds__(kThreads, Blocks) brick_kernel(const __grid_constant__ BrickJob job) {
  __shared__ BrickSums sums;
  const Brick brick = job.bricks[blockIdx.x];
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const bool crowded = brick.crowded;
  const int first_a = brick.a + (crowded ? 0 : warp % kPatchesA * kWarpA);
  const int first_b = brick.b + (crowded ? 0 : warp / kPatchesA * kWarpB);
  const int a = first_a + lane % kWarpA;
  const int b = first_b + lane / kWarpA;
  const bool held = a >= job.a.low && a <= job.a.high && b >= job.b.low && b <= job.b.high;
  const Column column{static_cast<float>(a), static_cast<float>(b), brick.c, max(int{brick.c}, job.c.low),
                      held ? min(brick.c + kBrickC - 1, job.c.high) : brick.c - 1};

  const float centre_a = static_cast<float>(first_a) + 0.5F * (kWarpA - 1);
  const float centre_b = static_cast<float>(first_b) + 0.5F * (kWarpB - 1);
  const float centre_c = static_cast<float>(brick.c) + 0.5F * (kBrickC - 1);
  float thickness = job.blob_voxels;
  if constexpr (Gather::kReach == Reach::curved_blob) {
    // A sample that touches this box is no farther from the origin than this, and its height is at most curvature ·
    // that².
    const float farthest = sqrtf(centre_a * centre_a + centre_b * centre_b + centre_c * centre_c) +
                           0.5F * (kWarpA + kBrickC) + job.blob_voxels;
    thickness += job.most_curvature * farthest * farthest;
  }
  SliceFinder finder(job, centre_a, centre_b, centre_c, thickness + 0.01F, crowded ? warp : 0, crowded ? kPatches : 1);
  int index = finder.next();
  if (index < 0 && !crowded) return;

  for (int at = 0; at < kBrickC; ++at) {
    sums.num[at][threadIdx.x] = {0, 0};
    sums.den[at][threadIdx.x] = 0;
  }
  for (; index >= 0; index = finder.next()) {
    if constexpr (Gather::kReach == Reach::nearest) {
      add_nearest(job, index, column, sums);
    } else {
      add_blobs<Gather>(job, index, column, thickness, sums);
    }
  }
  if (crowded) {
    __syncthreads();
    if (warp > 0) return;
    for (int at = 0; at < kBrickC; ++at) {
      for (int other = lane + kWarp; other < kThreads; other += kWarp) {
        sums.num[at][lane].x += sums.num[at][other].x;
        sums.num[at][lane].y += sums.num[at][other].y;
        sums.den[at][lane] += sums.den[at][other];
      }
    }
  }
  __syncwarp();
  flush(job, first_a, first_b, brick.c, sums);
}

using Kernel = void (*)(BrickJob);

/// The default blobs have degrees 7 and 9.
Kernel choose_kernel(const BrickJob& job, const BrickVariant& variant) {
  if (job.nearest != nullptr) return brick_kernel<NearestGather, 7>;
  if (variant.degree > 0 && job.most_curvature == 0) {
    if (job.taps == 3 && variant.degree <= 7) {
      return variant.unit_metric ? brick_kernel<PolynomialGather<3, 7, true>, 6>
                                 : brick_kernel<PolynomialGather<3, 7, false>, 5>;
    }
    if (job.taps == 4) {
      if (variant.degree <= 9 && variant.unit_metric) return brick_kernel<PolynomialGather<4, 9, true>, 5>;
      if (variant.degree <= 7) return brick_kernel<PolynomialGather<4, 7, false>, 5>;
      return brick_kernel<PolynomialGather<4, BlobPolynomial::kMaxDegree, false>, 5>;
    }
  }
  return brick_kernel<TableGather, 7>;
}

}  // namespace

void insert_bricks(const BrickJob& job, int brick_count, const BrickVariant& variant, cudaStream_t stream) {
  launch(choose_kernel(job, variant), {dim3(brick_count), dim3(kThreads), stream}, job);
}

}  // namespace recfourier::gpu
