#pragma once

// Insertion by bricks. Slices are grouped by the axis c closest to their normal, and the other two axes are a and b.
// A block owns a brick of the grid and sums a whole group into shared memory. A thread owns one column along c,
// of which a slice touches only a few voxels. Nothing is shared, so there are no atomics and the bits never vary.

#include <array>
#include <cstdint>
#include <span>

#include "gpu/insert/spectra/spectrum_layout.hpp"
#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/blob_fits.hpp"
#include "recfourier/core/nearest.hpp"

namespace recfourier::gpu {

inline constexpr int kBrickA = 16;
inline constexpr int kBrickB = 8;
/// A warp takes a nearly square patch of columns, so that few slices cut it and its taps lie close together.
inline constexpr int kWarpA = 8;
inline constexpr int kWarpB = 4;
inline constexpr int kPatchesA = kBrickA / kWarpA;
inline constexpr int kPatches = kPatchesA * (kBrickB / kWarpB);

/// A Slice in the axes (a, b, c). It is apart from the rest because every warp tests every normal.
struct alignas(16) SliceNormal {
  float a, b, c;  ///< c is positive.
  float inverse_c;
};

struct alignas(16) SlicePlane {
  float u[3];
  float weight;
  float v[3];
  std::uint32_t spectrum;
  float metric_xx, metric_xy, metric_yy;
  float curvature;
};

inline constexpr std::size_t kBytesPerSlice = sizeof(SliceNormal) + sizeof(SlicePlane) + sizeof(NearestForms);

/// A brick's first voxel.
struct alignas(8) Brick {
  std::int16_t a, b, c;
  /// Near the origin every slice cuts every patch, and one warp would be the last to end. There a brick is a single
  /// patch, and the block's warps share its slices.
  bool crowded;
};

/// The voxels that are held, along one axis.
struct AxisRange {
  int low, high;  ///< Inclusive.
  std::ptrdiff_t stride;
};

struct BrickJob {
  const Brick* bricks;
  const SliceNormal* normals;
  const SlicePlane* planes;
  const NearestForms* nearest;  ///< Null without --fast.
  int slice_count;
  int depth;  ///< Of a brick along c, from brick_depth().

  const uint2* samples;  ///< At p = 0 of the first spectrum.
  std::uint32_t spectrum_stride;
  int pitch;
  float rim_sq;
  int odd_offset;  ///< As in SpectrumLayout.
  float odd_rim_sq;

  AxisRange a, b, c;
  std::ptrdiff_t origin;  ///< The index of k = 0, which a slab may not hold.
  float2* num;
  float* den;

  int taps;
  float blob_voxels;   ///< The blob's radius and any bend margin, or with --fast the most that a voxel can be off the
                       ///< plane.
  float outer_height;  ///< From this far off a slice, the blob spans a tap less.
  float support_sq;
  float most_curvature;
  MonicPolynomial polynomial;  ///< insert_bricks() sets it.
  const float* blob_table;
  float table_scale;  ///< Intervals per unit of r².
};

/// There are kernels for nested squares, and for polynomials of these degrees. The default blobs take 6 and 9.
inline constexpr std::array kBrickDegrees{6, 7, 9, BlobPolynomial::kMaxDegree};

/// What decides the kernel.
struct BrickVariant {
  bool unit_metric;  ///< Samples are one voxel apart in every slice.
  bool gently_bent;
  std::span<const MonicPolynomial> polynomials;  ///< Those with a kernel that follow the blob.
};

/// For a multiprocessor with this much shared memory. A slice is gathered once for each brick that it cuts, so deep
/// bricks save work, but too few at a time leave the loads' latency exposed.
int brick_depth(std::size_t shared_bytes);

void insert_bricks(BrickJob job, int brick_count, const BrickVariant& variant, cudaStream_t stream);

}  // namespace recfourier::gpu
