#include <algorithm>
#include <cmath>
#include <vector>

#include "cpu/insert/inserter.hpp"
#include "cpu/parallel.hpp"

namespace recfourier::cpu {
namespace {

/// False only if the slice has no voxel in the brick.
bool may_touch(const Slice& slice, const Index3& corner, float largest_p) {
  constexpr float kHalfEdge = 0.5F * (kNearestEdge - 1);
  const auto least = [&](const float* direction) {
    float centre = 0;
    float spread = 0;
    for (int axis = 0; axis < 3; ++axis) {
      centre += direction[axis] * (static_cast<float>(corner[axis]) + kHalfEdge);
      spread += std::abs(direction[axis]) * kHalfEdge;
    }
    return std::max(std::abs(centre) - spread, 0.0F);
  };
  if (least(slice.n) > 0.51F) return false;
  return least(slice.u) * least(slice.u) + least(slice.v) * least(slice.v) <= largest_p * largest_p;
}

void drain(float* brick, const Index3& corner, const SumsView& sums) {
  Index3 skip{};  // Bricks start inside the sums.
  const SumsWindow window = sums.window(corner, {kNearestEdge, kNearestEdge, kNearestEdge}, skip);
  for (int z = 0; z < window.count[2]; ++z) {
    for (int y = 0; y < window.count[1]; ++y) {
      const float* from = brick + z * kNearestStride[2] + y * kNearestStride[1];
      const std::size_t at = z * window.plane_voxels + y * window.row_voxels;
      for (int x = 0; x < window.count[0]; ++x) {
        window.num[2 * (at + x)] += from[4 * x];
        window.num[2 * (at + x) + 1] += from[4 * x + 1];
        window.den[at + x] += from[4 * x + 2];
      }
    }
  }
  std::fill_n(brick, kNearestFloats, 0.0F);
}

class NearestInserter final : public Inserter {
 public:
  NearestInserter(const Kernels& kernels, int workers)
      : kernels_(kernels), workers_(workers), bricks_(workers, kNearestFloats) {}

  void insert(std::span<const Slice> slices, const SpectrumStore& spectra, const SumsView& sums) override {
    std::vector<Index3> corners;
    for (int z = sums.low()[2]; z < sums.high()[2]; z += kNearestEdge) {
      for (int y = sums.low()[1]; y < sums.high()[1]; y += kNearestEdge) {
        for (int x = 0; x < sums.high()[0]; x += kNearestEdge) corners.push_back({x, y, z});
      }
    }
    // Bricks near the origin meet the most slices, so they start first.
    const auto distance_sq = [](const Index3& corner) {
      int total = 0;
      for (const int k : corner) total += (k + kNearestEdge / 2) * (k + kNearestEdge / 2);
      return total;
    };
    std::sort(corners.begin(), corners.end(), [&](auto& a, auto& b) { return distance_sq(a) < distance_sq(b); });

    const Tiles& tiles = spectra.tiles();
    const float largest_p = std::sqrt(static_cast<float>(tiles.radius_sq)) + 1;
    parallel_for(static_cast<int>(corners.size()), workers_, [&](int index, int worker) {
      bool touched = false;
      for (const Slice& slice : slices) {
        if (!may_touch(slice, corners[index], largest_p)) continue;
        kernels_.gather_nearest(slice, tiles, spectra.spectrum(slice.spectrum), corners[index].data(),
                                bricks_.of(worker));
        touched = true;
      }
      if (touched) drain(bricks_.of(worker), corners[index], sums);
    });
  }

 private:
  const Kernels& kernels_;
  int workers_;
  Scratch bricks_;
};

}  // namespace

std::unique_ptr<Inserter> make_nearest_inserter(const Kernels& kernels, int workers) {
  return std::make_unique<NearestInserter>(kernels, workers);
}

}  // namespace recfourier::cpu
