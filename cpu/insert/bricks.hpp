#pragma once

// The geometry of insertion with a blob. A brick owns the tiles whose centres lie in its core, and sums their samples
// in a working copy that reaches as far beyond the core as they do. So every sample is read once.

#include <cmath>
#include <cstddef>
#include <vector>

#include "cpu/insert/inserter.hpp"
#include "cpu/kernels.hpp"
#include "recfourier/core/blob.hpp"

namespace recfourier::cpu {

/// How far along an axis a tile's samples can be from its centre, when a step of p is a voxel.
inline float usual_spread_voxels(int row_step) {
  const auto [x, y] = tile_centre(row_step);
  return std::hypot(x, y) + 0.01F;
}
/// The samples of a tile that spreads farther than this go to their bricks one by one.
inline constexpr float kMostSpreadVoxels = 7;

/// Owns the tables of a BlobWindow.
class Window {
 public:
  explicit Window(const Blob& blob);

  BlobWindow view() const;
  /// The voxels along an axis that the kernels visit for a sample.
  int taps() const { return taps_; }
  /// What the view's values have to be multiplied by.
  float scale() const { return scale_; }

 private:
  float support_sq_;
  float rim_ = 0;
  float scale_ = 1;
  int degree_ = 0;
  std::vector<float> monic_;
  std::vector<float> table_;
  int taps_;
};

/// The size of the bricks.
class BrickLayout {
 public:
  BrickLayout(int taps, float spread_voxels, int lanes);

  const BrickShape& shape() const { return shape_; }
  const Index3& core() const { return core_; }
  Index3 extent() const { return {shape_.extent[0], shape_.extent[1], shape_.extent[2]}; }
  /// From a brick's first voxel to its core.
  float margin_voxels() const { return margin_voxels_; }
  std::size_t brick_floats() const;
  /// A brick, and after it Kernels::drain's scratch.
  std::size_t worker_floats() const;

 private:
  BrickShape shape_{};
  Index3 core_{};
  float margin_voxels_;
};

/// Bricks that cover a box of frequencies from kx = 0 up, and every tile that can touch it.
///
/// A tile near kx = 0 touches it both as it is and as its mirror image. But if the box is its own mirror image in ky
/// and kz, the grid can be folded: only the image at kx >= 0 is visited, and what spills over is mirrored as it is
/// drained.
class BrickGrid {
 public:
  BrickGrid(const BrickLayout& layout, const Index3& low, const Index3& high);

  int count() const { return count_[0] * count_[1] * count_[2]; }
  /// The bricks of one layer along z, and so the step from a brick to the one above it.
  int per_layer() const { return count_[0] * count_[1]; }
  Index3 corner(int brick) const;
  /// Below kColours. Bricks of one colour are never side by side.
  int colour(int brick) const;
  static constexpr int kColours = 4;
  /// For points whose samples touch voxels up to `reach_voxels` away along each axis.
  BrickLattice lattice(const float (&reach_voxels)[3], bool mirror_image) const;
  /// SumsWindow::mirrored.
  int mirrored_voxels(int brick) const;

  /// Calls visit(other) for the bricks that add to some of the same voxels, itself included.
  template <class Visitor>
  void for_each_neighbour(int brick, Visitor visit) const {
    const Index3 at = index(brick);
    for (int z = first_neighbour(at, 2); z <= last_neighbour(at, 2); ++z) {
      for (int y = first_neighbour(at, 1); y <= last_neighbour(at, 1); ++y) {
        for (int x = first_neighbour(at, 0); x <= last_neighbour(at, 0); ++x)
          visit((z * count_[1] + y) * count_[0] + x);
      }
    }
    if (mirrored_voxels(brick) == 0) return;
    for (int z = 0; z < count_[2]; ++z) {
      for (int y = 0; y < count_[1] && faces(at[2], z, 2); ++y) {
        if (faces(at[1], y, 1)) visit((z * count_[1] + y) * count_[0]);
      }
    }
  }

 private:
  /// Whether a brick overlaps another's mirror image along an axis, by their indices on it.
  bool faces(int index, int other, int axis) const;
  Index3 index(int brick) const;
  int first_neighbour(const Index3& at, int axis) const;
  int last_neighbour(const Index3& at, int axis) const;

  BrickLayout layout_;
  Index3 low_;
  Index3 high_;
  Index3 first_corner_{};
  Index3 count_{};
  bool folded_;
};

}  // namespace recfourier::cpu
