#include "cpu/insert/bricks.hpp"

#include <algorithm>
#include <cmath>

namespace recfourier::cpu {
namespace {

constexpr int kLineFloats = 16;

/// An odd number of cache lines, so that planes do not compete for the same cache sets.
int odd_lines(int floats) { return ((floats + kLineFloats - 1) / kLineFloats | 1) * kLineFloats; }

}  // namespace

Window::Window(const Blob& blob) : support_sq_(static_cast<float>(blob.support_sq())) {
  const std::optional<BlobPolynomial> polynomial = fit_polynomial(blob);
  if (polynomial && polynomial->degree > 0) {
    // With a leading coefficient of 1, Horner's rule starts with an addition.
    scale_ = polynomial->coefficients[polynomial->degree];
    for (int i = 0; i < polynomial->degree; ++i) monic_.push_back(polynomial->coefficients[i] / scale_);
  }
  const auto moderate = [](float coefficient) { return std::abs(coefficient) < 1e12F; };
  if (monic_.empty() || !std::all_of(monic_.begin(), monic_.end(), moderate)) {
    monic_.clear();
    scale_ = 1;
    table_ = blob_table(blob);
  }
  taps_ = std::max(static_cast<int>(std::ceil(2 * std::sqrt(blob.support_sq()))), table_.empty() ? 3 : 4);
  degree_ = static_cast<int>(monic_.size());
  if (taps_ != 3 || degree_ < 2) return;
  std::optional<MonicPolynomial> centred = fit_nested_squares(blob);
  if (!centred) centred = fit_monic_polynomial(blob, degree_);
  if (!centred || std::abs(centred->at_edge) > support_sq_) return;  // It would blur the blob's edge.
  rim_ = centred->at_edge;
  scale_ = centred->scale;
  degree_ = centred->degree;
  monic_.assign(std::begin(centred->coefficients), std::end(centred->coefficients));
}

BlobWindow Window::view() const {
  return {.support_sq = support_sq_,
          .rim = rim_,
          .degree = degree_,
          .monic = monic_.data(),
          .table = table_.empty() ? nullptr : table_.data(),
          .table_intervals = static_cast<int>(table_.size()) - 2};
}

BrickLayout::BrickLayout(int taps, float spread_voxels, int lanes) : margin_voxels_(spread_voxels + 0.5F * taps - 1) {
  // A larger brick spends less on its margin, and a smaller one stays in the second-level cache. With AVX-512 this one
  // takes 1 MB.
  const Index3 starts{30, 22, 22};
  const int spare = static_cast<int>(std::ceil(2 * spread_voxels));
  const int footprint = taps == 3 ? 3 : (taps + kTileEdge - 1) / kTileEdge * kTileEdge;
  shape_.taps = taps;
  for (int axis = 0; axis < 3; ++axis) {
    shape_.starts[axis] = std::max(starts[axis], 2 * spare + 4);
    shape_.extent[axis] = shape_.starts[axis] + (axis == 2 ? taps : footprint) - 1;
    core_[axis] = shape_.starts[axis] - spare;
  }
  if (taps == 3) {
    shape_.channel_stride = lanes == kTileSamples ? kTileSamples : kTileSamples / 2;
    shape_.stride[0] = 3 * shape_.channel_stride;
    shape_.stride[1] = odd_lines(shape_.stride[0] * shape_.extent[0] / 2);
    shape_.stride[2] = odd_lines(shape_.stride[1] * shape_.extent[1] / 2);
  } else {
    shape_.stride[1] = kTileEdge;
    shape_.channel_stride = odd_lines(kTileEdge * shape_.extent[1]);
    shape_.stride[0] = 3 * shape_.channel_stride;
    shape_.stride[2] = odd_lines(shape_.stride[0] * shape_.extent[0]);
  }
}

std::size_t BrickLayout::brick_floats() const {
  return std::size_t{1} * (shape_.extent[2] + shape_.taps - 1) * shape_.stride[2];
}

std::size_t BrickLayout::worker_floats() const {
  return brick_floats() + std::size_t{3} * shape_.extent[1] * (shape_.extent[0] + kMaxLanes);
}

BrickGrid::BrickGrid(const BrickLayout& layout, const Index3& low, const Index3& high)
    : layout_(layout), low_(low), high_(high) {
  const float margin = layout.margin_voxels();
  const float reach = margin + 1;
  // What is mirrored has to stay clear of the second brick along x.
  const auto spill = static_cast<int>(std::ceil(margin));
  folded_ = low[1] + high[1] == 1 && low[2] + high[2] == 1 && 2 * spill < layout.core()[0];
  for (int axis = 0; axis < 3; ++axis) {
    first_corner_[axis] = low[axis] - (folded_ && axis == 0 ? spill : static_cast<int>(std::ceil(reach + margin)));
    const float span = static_cast<float>(high[axis] - 1 - first_corner_[axis]) + reach - margin;
    count_[axis] = static_cast<int>(span) / layout.core()[axis] + 1;
  }
}

Index3 BrickGrid::index(int brick) const {
  return {brick % count_[0], brick / count_[0] % count_[1], brick / count_[0] / count_[1]};
}

Index3 BrickGrid::corner(int brick) const {
  Index3 result = index(brick);
  for (int axis = 0; axis < 3; ++axis) result[axis] = first_corner_[axis] + result[axis] * layout_.core()[axis];
  return result;
}

int BrickGrid::colour(int brick) const {
  const Index3 at = index(brick);
  return 2 * (at[1] % 2) + at[0] % 2;
}

BrickLattice BrickGrid::lattice(const float (&reach_voxels)[3], bool mirror_image) const {
  BrickLattice result{};
  for (int axis = 0; axis < 3; ++axis) {
    result.origin[axis] = static_cast<float>(first_corner_[axis]) + layout_.margin_voxels();
    result.inverse_edge[axis] = 1 / static_cast<float>(layout_.core()[axis]);
    result.count[axis] = count_[axis];
    result.low[axis] = static_cast<float>(low_[axis]) - reach_voxels[axis];
    result.high[axis] = static_cast<float>(high_[axis] - 1) + reach_voxels[axis];
  }
  // The two images are at exactly opposite places, so this takes one of them, even at kx = 0.
  constexpr float kTiny = 1e-20F;
  if (folded_) result.low[0] = mirror_image ? kTiny : std::nextafter(-kTiny, 0.0F);
  return result;
}

int BrickGrid::mirrored_voxels(int brick) const {
  return folded_ && index(brick)[0] == 0 ? std::min(1 - first_corner_[0], high_[0]) : 0;
}

bool BrickGrid::faces(int index, int other, int axis) const {
  const int corners = 2 * first_corner_[axis] + (index + other) * layout_.core()[axis];
  return corners <= 0 && corners + 2 * (layout_.extent()[axis] - 1) >= 0;
}

int BrickGrid::first_neighbour(const Index3& at, int axis) const {
  return std::max(at[axis] - (layout_.extent()[axis] - 1) / layout_.core()[axis], 0);
}

int BrickGrid::last_neighbour(const Index3& at, int axis) const {
  return std::min(at[axis] + (layout_.extent()[axis] - 1) / layout_.core()[axis], count_[axis] - 1);
}

}  // namespace recfourier::cpu
