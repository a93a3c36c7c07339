#include "gpu/insert/spectra/spectrum_layout.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "gpu/runtime/cuda_support.hpp"

namespace recfourier::gpu {

// A column is within 55° of its slice's normal. So its voxels drift by √2 times their height, and a sample that
// touches it is within √3 times the blob's radius of the crossing.

Footprint footprint_of(const Plan& plan, const SliceSet& set) {
  Footprint footprint{.taps = set.taps};
  float least_metric = INFINITY;
  float most_metric = 0;
  for (const Slice& slice : set.slices) {
    const float gap = std::hypot(slice.metric_xx - slice.metric_yy, slice.metric_xy);
    least_metric = std::min(least_metric, (slice.metric_xx + slice.metric_yy - gap) / 2);
    most_metric = std::max(most_metric, (slice.metric_xx + slice.metric_yy + gap) / 2);
    footprint.most_curvature = std::max(footprint.most_curvature, std::abs(slice.curvature));
  }
  if (plan.settings().fast) return footprint;

  const auto blob_voxels = static_cast<float>(std::sqrt(plan.blob().support_sq()));
  const float curvature = footprint.most_curvature;
  const float reach_voxels = set.radius_voxels * std::sqrt(most_metric / least_metric) + 4 * blob_voxels;
  const float slope = 2 * curvature * reach_voxels;
  const float shift_voxels = std::numbers::sqrt3_v<float> * (curvature * reach_voxels * reach_voxels + blob_voxels);
  const float margin_voxels = slope * (blob_voxels + 1) + 2 * curvature * shift_voxels * shift_voxels;
  float height_voxels = blob_voxels;
  if (curvature > 0 && margin_voxels < 0.2F && curvature * slope < 1e-5F) {
    footprint.bend_margin_voxels = margin_voxels;
    height_voxels = 1.2F * (blob_voxels + margin_voxels + curvature * reach_voxels * reach_voxels);
  }
  footprint.spread_samples = (blob_voxels + footprint.bend_margin_voxels) / std::sqrt(least_metric);
  footprint.drift_samples = std::numbers::sqrt2_v<float> * height_voxels / std::sqrt(least_metric);
  return footprint;
}

SpectrumLayout spectrum_layout(const Frame& frame, const Footprint& footprint, const Handover* checkerboard) {
  const double slack = footprint.bend_margin_voxels > 0 ? 1.2 : 1.01;
  const double touch_samples = slack * std::numbers::sqrt3 * footprint.spread_samples;
  const double rim = std::sqrt(frame.radius_sq) + touch_samples;
  const double farthest = rim + footprint.drift_samples;
  SpectrumLayout layout{};
  layout.left = static_cast<int>(footprint.drift_samples + footprint.taps / 2.0) + 1;
  layout.extent = static_cast<int>(farthest + footprint.taps / 2.0) + 1;
  // A tile of columns then writes whole sectors of 32 bytes. Parts of sectors cost a third more time with --ewald.
  const int before = divide_up(layout.left, 4) * 4;
  // An odd multiple of eight spreads the rows under a warp over the cache's banks.
  layout.pitch = divide_up(before + layout.extent + 1 + 8, 16) * 16 - 8;
  layout.written_sq = static_cast<int>(std::pow(farthest + 0.71 * footprint.taps + 1, 2));
  layout.rim_sq = static_cast<float>(rim * rim);
  layout.origin = std::size_t{1} * layout.extent * layout.pitch + before;
  layout.samples = (std::size_t{2} * layout.extent + 2) * layout.pitch;
  if (checkerboard == nullptr) return layout;

  layout.origin = std::size_t{1} * divide_up(layout.extent, 2) * layout.pitch + before;
  layout.odd_offset = (layout.extent + 1) * layout.pitch;
  const double odd_rim = checkerboard->end + touch_samples;
  const double odd_written = odd_rim + footprint.drift_samples + 0.71 * footprint.taps + 1;
  layout.odd_extent = std::min(layout.extent, static_cast<int>(odd_written));
  layout.odd_written_sq = std::min(layout.written_sq, static_cast<int>(odd_written * odd_written));
  layout.odd_rim_sq = static_cast<float>(odd_rim * odd_rim);
  return layout;
}

}  // namespace recfourier::gpu
