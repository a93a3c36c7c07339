#include "gpu/insert/brick_plan.hpp"

#include <algorithm>
#include <cmath>
#include <utility>

#include "recfourier/core/blob_fits.hpp"

namespace recfourier::gpu {
namespace {

constexpr int kTableIntervals = 4096;

/// The grid's axes (a, b, c) for each choice of c. x is a where it can be, since it is the fastest in memory.
constexpr std::array<std::array<int, 3>, 3> kAxes{{{1, 2, 0}, {0, 2, 1}, {0, 1, 2}}};

int round_down(int value, int step) { return (value >= 0 ? value : value - step + 1) / step * step; }

SplitForm in_axes(const SplitForm& form, int axis) {
  const auto [a, b, c] = kAxes[axis];
  return {{form.coarse[a], form.coarse[b], form.coarse[c]}, {form.fine[a], form.fine[b], form.fine[c]}};
}

float length_sq(const float (&v)[3]) { return v[0] * v[0] + v[1] * v[1] + v[2] * v[2]; }

/// The squared distance from 0 to the nearest of `size` coordinates from `first`.
int gap_sq(int first, int size) {
  const int gap = std::max({first, -(first + size - 1), 0});
  return gap * gap;
}

/// Those near the origin meet the most slices, so they come first.
std::vector<Brick> bricks_within(float radius_voxels, const AxisRange& a, const AxisRange& b, const AxisRange& c,
                                 int depth) {
  constexpr int kCrowdedVoxels = 40;
  constexpr int kShellVoxels = 32;  // Within a shell they keep their order, so that neighbours share the cache.
  std::vector<std::vector<Brick>> shells(static_cast<int>(radius_voxels) / kShellVoxels + 1);
  for (int k = round_down(c.low, depth); k <= c.high; k += depth) {
    for (int j = round_down(b.low, kBrickB); j <= b.high; j += kBrickB) {
      for (int i = round_down(a.low, kBrickA); i <= a.high; i += kBrickA) {
        const double distance = std::sqrt(gap_sq(i, kBrickA) + gap_sq(j, kBrickB) + gap_sq(k, depth));
        if (distance > radius_voxels) continue;
        const bool crowded = distance < kCrowdedVoxels;
        for (int patch = 0; patch < (crowded ? kPatches : 1); ++patch) {
          shells[static_cast<int>(distance) / kShellVoxels].push_back(
              {static_cast<std::int16_t>(i + patch % kPatchesA * kWarpA),
               static_cast<std::int16_t>(j + patch / kPatchesA * kWarpB), static_cast<std::int16_t>(k), crowded});
        }
      }
    }
  }
  std::vector<Brick> bricks;
  for (const std::vector<Brick>& shell : shells) bricks.insert(bricks.end(), shell.begin(), shell.end());
  return bricks;
}

}  // namespace

SortedSlices::SortedSlices(const SliceSet& set, bool fast)
    : normals(set.slices.size()), planes(set.slices.size()), nearest(fast ? set.slices.size() : 0) {
  // A counting sort by pair of sums and axis.
  const auto key = [](const Slice& slice) { return std::size_t{3} * slice.sum + slice.axis; };
  std::vector<std::size_t> next;
  for (const Slice& slice : set.slices) {
    if (key(slice) >= next.size()) next.resize(key(slice) + 1);
    ++next[key(slice)];
  }
  // The origin's voxel takes every slice, and float32 stays accurate over this many terms.
  constexpr std::size_t kMostPerLaunch = 4096;
  std::size_t start = 0;
  for (std::size_t group = 0; group < next.size(); ++group) {
    const std::size_t count = std::exchange(next[group], start);
    const std::size_t launches = divide_up(count, kMostPerLaunch);
    for (std::size_t i = 0; i < launches; ++i) {
      const std::size_t first = count * i / launches;
      groups.push_back({static_cast<int>(group / 3), static_cast<int>(group % 3), start + first,
                        static_cast<int>(count * (i + 1) / launches - first)});
    }
    start += count;
  }

  for (const Slice& slice : set.slices) {
    const auto [a, b, c] = kAxes[slice.axis];
    const float sign = slice.n[c] < 0 ? -1 : 1;
    const std::size_t place = next[key(slice)]++;
    normals[place] = {sign * slice.n[a], sign * slice.n[b], sign * slice.n[c], sign / slice.n[c]};
    planes[place] = {{slice.u[a], slice.u[b], slice.u[c]},
                     slice.weight,
                     {slice.v[a], slice.v[b], slice.v[c]},
                     slice.spectrum,
                     slice.metric_xx,
                     slice.metric_xy,
                     slice.metric_yy,
                     sign * slice.curvature};
    if (fast) {
      nearest[place] = {in_axes(slice.nearest.crossing, slice.axis), in_axes(slice.nearest.u, slice.axis),
                        in_axes(slice.nearest.v, slice.axis)};
    }
    most_step_sq = std::max({most_step_sq, length_sq(slice.u), length_sq(slice.v)});
    unit_metric = unit_metric && slice.metric_xx == 1 && slice.metric_xy == 0 && slice.metric_yy == 1;
  }
}

BrickPlan::BrickPlan(const Plan& plan, const DeviceSums& sums, cudaStream_t stream)
    : plan_(plan), sums_(sums), stream_(stream), depth_(brick_depth(shared_bytes_per_multiprocessor())) {
  for (const int degree : kBrickDegrees) {
    if (const auto polynomial = fit_monic_polynomial(plan.blob(), degree)) polynomials_.push_back(*polynomial);
  }
  if (const auto squares = fit_nested_squares(plan.blob())) polynomials_.push_back(*squares);
  const Grid grid = sums.grid;
  const int first_z = sums.planes.first - grid.centre();
  ranges_ = {{{0, grid.reach(), 1},
              {-grid.reach(), grid.reach(), grid.row_length()},
              {std::max(first_z, -grid.reach()), first_z + sums.planes.count - 1,
               static_cast<std::ptrdiff_t>(grid.plane_voxels())}}};
  blob_table_.assign(blob_table(plan.blob(), kTableIntervals), stream);
}

void BrickPlan::list_bricks(float radius_voxels) {
  listed_radius_voxels_ = radius_voxels;
  for (int axis = 0; axis < 3; ++axis) {
    const auto [a, b, c] = kAxes[axis];
    const std::vector<Brick> bricks = bricks_within(radius_voxels, ranges_[a], ranges_[b], ranges_[c], depth_);
    bricks_[axis].assign(bricks, stream_);
    brick_counts_[axis] = static_cast<int>(bricks.size());
  }
}

void BrickPlan::insert(const SliceSet& set, const Footprint& footprint, const SortedSlices& slices,
                       const DeviceSlices& on_device, const Spectra& spectra) {
  if (set.radius_voxels > listed_radius_voxels_) list_bricks(std::ceil(set.radius_voxels));
  const bool fast = plan_.settings().fast;
  const Grid grid = sums_.grid;
  BrickJob job{};
  job.depth = depth_;
  job.samples = spectra.samples + spectra.layout.origin;
  job.spectrum_stride = spectra.layout.samples;
  job.pitch = spectra.layout.pitch;
  job.rim_sq = spectra.layout.rim_sq;
  job.odd_offset = spectra.layout.odd_offset;
  job.odd_rim_sq = spectra.layout.odd_rim_sq;
  job.origin = static_cast<std::ptrdiff_t>(grid.index(0, 0, 0) - sums_.planes.first * grid.plane_voxels());
  job.taps = set.taps;
  job.support_sq = static_cast<float>(plan_.blob().support_sq());
  job.blob_voxels = fast ? 0.5F : std::sqrt(job.support_sq) + footprint.bend_margin_voxels;
  const float fewer_taps = 0.5F * static_cast<float>(set.taps - 1);
  job.outer_height = std::sqrt(std::max(0.0F, job.support_sq - fewer_taps * fewer_taps / slices.most_step_sq)) +
                     footprint.bend_margin_voxels;
  job.most_curvature = footprint.most_curvature;
  job.blob_table = blob_table_.data();
  job.table_scale = kTableIntervals / job.support_sq;

  for (const SortedSlices::Group& group : slices.groups) {
    if (brick_counts_[group.axis] == 0) continue;
    job.bricks = bricks_[group.axis].data();
    job.normals = on_device.normals.data() + group.first;
    job.planes = on_device.planes.data() + group.first;
    job.nearest = fast ? on_device.nearest.data() + group.first : nullptr;
    job.slice_count = group.count;
    job.a = ranges_[kAxes[group.axis][0]];
    job.b = ranges_[kAxes[group.axis][1]];
    job.c = ranges_[kAxes[group.axis][2]];
    job.num = sums_.pairs[group.sum].num.data();
    job.den = sums_.pairs[group.sum].den.data();
    insert_bricks(job, brick_counts_[group.axis], {slices.unit_metric, footprint.bend_margin_voxels > 0, polynomials_},
                  stream_);
  }
}

}  // namespace recfourier::gpu
