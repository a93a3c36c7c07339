#include "cpu/insert/inserter.hpp"

#include <algorithm>

#include "cpu/insert/bricks.hpp"

namespace recfourier::cpu {

Index3 SumsView::low() const { return {0, -grid.reach(), std::max(-grid.reach(), planes.first - grid.centre())}; }

Index3 SumsView::high() const {
  return {grid.reach() + 1, grid.reach() + 1, planes.first + planes.count - grid.centre()};
}

SumsWindow SumsView::window(const Index3& corner, const Index3& extent, Index3& skip) const {
  SumsWindow result{};
  Index3 first{};
  for (int axis = 0; axis < 3; ++axis) {
    first[axis] = std::max(corner[axis], low()[axis]);
    skip[axis] = first[axis] - corner[axis];
    result.count[axis] = std::min(corner[axis] + extent[axis], high()[axis]) - first[axis];
    if (result.count[axis] <= 0) return {};
  }
  const std::size_t offset = grid.index(first[0], first[1], first[2] - planes.first);
  result.num = reinterpret_cast<float*>(num + offset);
  result.den = den + offset;
  result.row_voxels = grid.row_length();
  result.plane_voxels = grid.plane_voxels();
  result.opposite = -2 * (std::ptrdiff_t{first[2]} * grid.size + first[1]) * grid.row_length();
  return result;
}

std::size_t brick_bytes(const Plan& plan) {
  if (plan.settings().fast) return sizeof(float) * kNearestFloats;
  return sizeof(float) * BrickLayout(Window(plan.blob()).taps(), kMostSpreadVoxels, kMaxLanes).worker_floats();
}

std::size_t slice_bytes(const Plan& plan, const Frame& frame) {
  if (plan.settings().fast) return 0;
  const SampleRule rule = sample_rule(plan, frame);
  const bool whole_tiles = frame.spacing_voxels * usual_spread_voxels(row_step(rule)) <= kMostSpreadVoxels;
  const std::size_t visits = TileLayout::count_tiles(rule) * (whole_tiles ? 1 : kTileSamples);
  // Tiles near kx = 0 can be visited on both sides of the origin.
  return 4 * sizeof(Placement) + (visits + visits / 4) * sizeof(Visit);
}

}  // namespace recfourier::cpu
