#include "recfourier/gpu/brick_kernels.hpp"

#include "recfourier/gpu/launch.cuh"
#include "tune.hpp"

namespace recfourier::gpu {
namespace {

// A warp takes a nearly square patch of columns, so that few slices cut it and its taps lie close together.
constexpr int kWarpA = 8;
constexpr int kWarpB = 4;
constexpr int kThreads = kBrickA * kBrickB;

/// A voxel as one slice sees it, mirrored so that u >= 0.
struct Place {
  float u, v;
  float height;
};

struct Total {
  float re = 0, im = 0, weight = 0;

  __device__ void add(float b, float2 value, float w) {
    re = fmaf(b, value.x, re);
    im = fmaf(b, value.y, im);
    weight = fmaf(b, w, weight);
  }
};

/// The nearest whole number, in both types, without the slow conversion unit: adding 1.5 · 2²³ drops the fraction.
struct Rounded {
  __device__ explicit Rounded(float x) {
    const float shifted = __fadd_rn(x, 12582912.0F);
    whole = __float_as_int(shifted) - 0x4B400000;
    real = __fadd_rn(shifted, -12582912.0F);
  }
  int whole;
  float real;
};

/// Hides how a pointer was made, or the compiler makes it again in 64-bit arithmetic for every row of taps.
template <class T>
__device__ const T* opaque(const T* pointer) {
#ifdef __CUDA_ARCH__
  asm("" : "+l"(pointer));
#endif
  return pointer;
}

/// A fixed number of taps, all loaded without a branch, and the blob as a polynomial.
template <int Taps, int Degree, bool UnitMetric>
struct PolynomialGather {
  static constexpr bool kNearest = false;
  static constexpr bool kCurved = false;

  __device__ static Total at(const BrickJob& job, const SlicePlane& slice, const float2* values, const float* weights,
                             const Place& place) {
    constexpr int kBefore = (Taps - 1) / 2;
    constexpr float kHalf = Taps % 2 == 0 ? 0.5F : 0;
    const Rounded x(Taps % 2 == 0 ? place.u - kHalf : place.u);
    const Rounded y(Taps % 2 == 0 ? place.v - kHalf : place.v);
    const float fraction_x = x.real - place.u;
    const float fraction_y = y.real - place.v;
    const float room = fmaf(-place.height, place.height, job.support_sq);
    Total total;
#pragma unroll
    for (int row = -kBefore; row < Taps - kBefore; ++row) {
      const int start = (y.whole + row) * job.pitch + x.whole;
      const float2* row_values = values + start;
      const float* row_weights = weights + start;
      const float dy = row == 0 ? fraction_y : fraction_y + static_cast<float>(row);
      const float row_room = fmaf(UnitMetric ? -dy : -slice.metric_yy * dy, dy, room);
#pragma unroll
      for (int column = -kBefore; column < Taps - kBefore; ++column) {
        const float dx = column == 0 ? fraction_x : fraction_x + static_cast<float>(column);
        const float slope = UnitMetric ? dx : fmaf(slice.metric_xy, dy, slice.metric_xx * dx);
        const float s = fmaf(-slope, dx, row_room);
        float b = job.coefficients[Degree];
#pragma unroll
        for (int i = Degree - 1; i >= 0; --i) b = fmaf(b, s, job.coefficients[i]);
        const float2 value = __ldg(row_values + column);
        const float weight = __ldg(row_weights + column);
        if (s > 0) total.add(b, value, weight);
      }
    }
    return total;
  }
};

/// Any blob, any number of taps, and curved slices.
struct TableGather {
  static constexpr bool kNearest = false;
  static constexpr bool kCurved = true;

  __device__ static Total at(const BrickJob& job, const SlicePlane& slice, const float2* values, const float* weights,
                             const Place& place) {
    const auto form = [&](float x, float y) {
      return fmaf(fmaf(slice.metric_xx, x, slice.metric_xy * y), x, slice.metric_yy * y * y);
    };
    const float half = 0.5F * static_cast<float>(job.taps);
    const int first_x = __float2int_ru(place.u - half);
    const int first_y = __float2int_ru(place.v - half);
    Total total;
    auto y = static_cast<float>(first_y);
    for (int row = 0; row < job.taps; ++row, y += 1) {
      auto x = static_cast<float>(first_x);
      for (int column = 0; column < job.taps; ++column, x += 1) {
        const float height = place.height - slice.curvature * form(x, y);
        const float distance_sq = fmaf(height, height, form(x - place.u, y - place.v));
        if (distance_sq >= job.support_sq) continue;
        const float position = fmaxf(distance_sq, 0) * job.table_scale;
        const Rounded below(position - 0.5F);
        const float low = __ldg(job.blob_table + below.whole);
        const float b = fmaf(position - below.real, __ldg(job.blob_table + below.whole + 1) - low, low);
        const int index = (first_y + row) * job.pitch + first_x + column;
        total.add(b, __ldg(values + index), __ldg(weights + index));
      }
    }
    return total;
  }
};

/// --fast.
struct NearestGather {
  static constexpr bool kNearest = true;
  static constexpr bool kCurved = false;

  __device__ static Total at(const BrickJob& job, const SlicePlane& /*slice*/, const float2* values,
                             const float* weights, const Place& place) {
    const int index = Rounded(place.v).whole * job.pitch + Rounded(place.u).whole;
    const float2 value = __ldg(values + index);
    return {value.x, value.y, __ldg(weights + index)};
  }
};

/// Finds, 32 at a time, the slices that cut a warp's box. All lanes get the same answers.
template <int Depth>
class SliceFinder {
 public:
  __device__ SliceFinder(const BrickJob& job, float a, float b, float c, float thickness)
      : job_(job), a_(a), b_(b), c_(c), thickness_(thickness) {}

  /// The next one's index, or -1.
  __device__ int next() {
    while (pending_ == 0) {
      start_ += kWarp;
      if (start_ >= job_.slice_count) return -1;
      const int index = start_ + static_cast<int>(threadIdx.x % kWarp);
      bool cuts = false;
      if (index < job_.slice_count) {
        const SliceNormal n = job_.normals[index];
        const float extent = 0.5F * ((kWarpA - 1) * fabsf(n.a) + (kWarpB - 1) * fabsf(n.b) + (Depth - 1) * n.c);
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
  int start_ = -kWarp;
  unsigned pending_ = 0;
};

template <int Depth>
struct BrickSums {
  float2 num[Depth][kThreads];
  float den[Depth][kThreads];
};

/// One thread's voxels.
struct Column {
  float a, b;
  int first_c;    ///< The brick's.
  int low, high;  ///< The part of it that the grid holds. It may be empty.
};

template <class Gather, int Depth>
__device__ void add_slice(const BrickJob& job, int index, const Column& column, float thickness,
                          BrickSums<Depth>& sums) {
  const SliceNormal n = job.normals[index];
  const SlicePlane slice = job.planes[index];
  const float base_u = fmaf(slice.u[0], column.a, slice.u[1] * column.b);
  const float base_v = fmaf(slice.v[0], column.a, slice.v[1] * column.b);
  const float base_height = fmaf(n.a, column.a, n.b * column.b);
  const float crossing = -base_height * n.inverse_c;
  const float span = thickness * n.inverse_c;
  const int low = max(column.low, Gather::kNearest ? __float2int_rn(crossing) : __float2int_ru(crossing - span));
  const int high = min(column.high, Gather::kNearest ? __float2int_rn(crossing) : __float2int_rd(crossing + span));
  const float2* values = opaque(job.values + slice.spectrum * job.value_stride);
  const float* weights = opaque(job.weights + slice.spectrum * job.weight_stride);

  auto c = static_cast<float>(low);
#pragma unroll 1
  for (int at = low - column.first_c; at <= high - column.first_c; ++at, c += 1) {
    const float u = fmaf(slice.u[2], c, base_u);
    const float v = fmaf(slice.v[2], c, base_v);
    if (fmaf(u, u, v * v) > job.rim_sq) continue;
    const float height = fmaf(n.c, c, base_height);
    const bool mirrored = u < 0;
    const Total total = Gather::at(job, slice, values, weights,
                                   {fabsf(u), mirrored ? -v : v, mirrored && Gather::kCurved ? -height : height});
    float2& num = sums.num[at][threadIdx.x];
    num = {fmaf(slice.weight, total.re, num.x), fmaf(mirrored ? -slice.weight : slice.weight, total.im, num.y)};
    sums.den[at][threadIdx.x] = fmaf(slice.weight, total.weight, sums.den[at][threadIdx.x]);
  }
}

__device__ void prefetch([[maybe_unused]] const void* address, [[maybe_unused]] int level) {
#ifdef __CUDA_ARCH__
  if (level == 1)
    asm volatile("prefetch.global.L1 [%0];" ::"l"(address));
  else
    asm volatile("prefetch.global.L2 [%0];" ::"l"(address));
#endif
}

template <int Level>
__device__ void prefetch_slice(const BrickJob& job, int index, const Column& column) {
  const SliceNormal n = job.normals[index];
  const SlicePlane& slice = job.planes[index];
  const float c = -fmaf(n.a, column.a, n.b * column.b) * n.inverse_c;
  // Alternate lanes look a little above and below, to cover the taps.
  const float u = fmaf(slice.u[2], c, fmaf(slice.u[0], column.a, slice.u[1] * column.b));
  const float v = fmaf(slice.v[2], c, fmaf(slice.v[0], column.a, slice.v[1] * column.b));
  if (fmaf(u, u, v * v) > job.rim_sq) return;
  const int at = (Rounded(u < 0 ? -v : v).whole + (((threadIdx.x ^ (threadIdx.x >> 3)) & 1) ? 1 : -1)) * job.pitch +
                 Rounded(fabsf(u)).whole;
  prefetch(job.values + slice.spectrum * job.value_stride + at, Level);
  if (job.weight_stride) prefetch(job.weights + slice.spectrum * job.weight_stride + at, Level);
}

/// Adds a warp's columns to the grid, with neighbouring lanes on neighbouring addresses.
template <int Depth>
__device__ void flush(const BrickJob& job, int first_a, int first_b, int first_c, const BrickSums<Depth>& sums) {
  constexpr int kRun = 8;
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const bool along_columns = job.c.stride == 1;
#pragma unroll 4
  for (int step = 0; step < Depth; ++step) {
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

template <class Gather, int Depth, int Prefetch, int Blocks>
__global__ void __launch_bounds__(kThreads, Blocks) brick_kernel(const __grid_constant__ BrickJob job) {
  __shared__ BrickSums<Depth> sums;
  const Brick brick = job.bricks[blockIdx.x];
  const int warp = static_cast<int>(threadIdx.x / kWarp);
  const int lane = static_cast<int>(threadIdx.x % kWarp);
  const int first_a = brick.a + warp % (kBrickA / kWarpA) * kWarpA;
  const int first_b = brick.b + warp / (kBrickA / kWarpA) * kWarpB;
  const int a = first_a + lane % kWarpA;
  const int b = first_b + lane / kWarpA;
  const bool held = a >= job.a.low && a <= job.a.high && b >= job.b.low && b <= job.b.high;
  const Column column{static_cast<float>(a), static_cast<float>(b), brick.c, max(int{brick.c}, job.c.low),
                      held ? min(brick.c + Depth - 1, job.c.high) : brick.c - 1};

  const float centre_a = static_cast<float>(first_a) + 0.5F * (kWarpA - 1);
  const float centre_b = static_cast<float>(first_b) + 0.5F * (kWarpB - 1);
  const float centre_c = static_cast<float>(brick.c) + 0.5F * (Depth - 1);
  float thickness = job.blob_voxels;
  if constexpr (Gather::kCurved) {
    // A sample that touches this box is no farther from the origin than this, and its height is at most curvature ·
    // that².
    const float farthest = sqrtf(centre_a * centre_a + centre_b * centre_b + centre_c * centre_c) +
                           0.5F * (kWarpA + Depth) + job.blob_voxels;
    thickness += job.most_curvature * farthest * farthest;
  }
  SliceFinder<Depth> finder(job, centre_a, centre_b, centre_c, thickness + 0.01F);
  int index = finder.next();
  if (index < 0) return;

  for (int at = 0; at < Depth; ++at) {
    sums.num[at][threadIdx.x] = {0, 0};
    sums.den[at][threadIdx.x] = 0;
  }
  while (index >= 0) {
    const int following = finder.next();
    if constexpr (Prefetch > 0)
      if (following >= 0) prefetch_slice<Prefetch>(job, following, column);
    add_slice<Gather>(job, index, column, thickness, sums);
    index = following;
  }
  __syncwarp();
  flush(job, first_a, first_b, brick.c, sums);
}

using Kernel = void (*)(BrickJob);

template <class G>
Kernel tuned() {
  const int d = brick_depth(), p = tune("PREFETCH", 2), few = tune("FEW", 0);
  if (d == 8) return p == 0 ? brick_kernel<G, 8, 0, 8> : brick_kernel<G, 8, 2, 8>;
  if (d == 32) return p == 0 ? brick_kernel<G, 32, 0, 4> : brick_kernel<G, 32, 2, 4>;
  if (few) return p == 0 ? brick_kernel<G, 16, 0, 5> : brick_kernel<G, 16, 2, 5>;
  return p == 0 ? brick_kernel<G, 16, 0, 7> : p == 1 ? brick_kernel<G, 16, 1, 7> : brick_kernel<G, 16, 2, 7>;
}

Kernel choose_kernel(const BrickJob& job, const BrickVariant& variant) {
  if (variant.nearest) return tuned<NearestGather>();
  if (variant.degree > 0 && job.most_curvature == 0) {
    if (job.taps == 3 && variant.degree <= 7 && variant.unit_metric) return tuned<PolynomialGather<3, 7, true>>();
    if (job.taps == 4 && variant.degree <= 9 && variant.unit_metric) return tuned<PolynomialGather<4, 9, true>>();
    if (job.taps == 3 && variant.degree <= 7) return brick_kernel<PolynomialGather<3, 7, false>, 16, 2, 7>;
    if (job.taps == 4 && variant.degree <= 7) return brick_kernel<PolynomialGather<4, 7, false>, 16, 2, 5>;
    if (job.taps == 4) return brick_kernel<PolynomialGather<4, BlobPolynomial::kMaxDegree, false>, 16, 2, 5>;
  }
  return brick_kernel<TableGather, 16, 2, 7>;
}

}  // namespace

int brick_depth() { return tune("DEPTH", 16); }

void insert_bricks(const BrickJob& job, int brick_count, const BrickVariant& variant, cudaStream_t stream) {
  const Kernel kernel = choose_kernel(job, variant);
#ifdef __CUDACC__
  check(cudaFuncSetAttribute(kernel, cudaFuncAttributePreferredSharedMemoryCarveout, tune("CARVE", -1)));
#endif
  launch(kernel, {dim3(brick_count), dim3(kThreads), stream}, job);
}

}  // namespace recfourier::gpu
