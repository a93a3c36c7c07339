#pragma once

// The host's side of insertion by bricks: which bricks, which slices, and in what order.

#include <array>
#include <vector>

#include "gpu/insert/brick_kernels.hpp"
#include "gpu/insert/spectra/spectrum_maker.hpp"
#include "gpu/runtime/bulk_array.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier::gpu {

/// The held planes of each pair of sums.
struct DeviceSums {
  std::size_t voxels() const { return grid.plane_voxels() * planes.count; }
  std::size_t offset(int plane) const { return (plane - planes.first) * grid.plane_voxels(); }

  Grid grid;
  PlaneRange planes;
  std::vector<DevicePair> pairs;
};

/// A batch's slices in the order of the launches.
struct SortedSlices {
  struct Group {
    int sum;
    int axis;
    std::size_t first;
    int count;
  };

  SortedSlices() = default;
  SortedSlices(const SliceSet& set, bool fast);

  std::vector<SliceNormal> normals;
  std::vector<SlicePlane> planes;
  std::vector<NearestForms> nearest;
  std::vector<Group> groups;
  float most_step_sq = 0;  ///< The square of the most that u or v changes over one voxel.
  bool unit_metric = true;
};

/// Their copy on the device.
struct DeviceSlices {
  void assign(const SortedSlices& slices, cudaStream_t stream) {
    normals.assign(slices.normals, stream);
    planes.assign(slices.planes, stream);
    nearest.assign(slices.nearest, stream);
  }

  DeviceArray<SliceNormal> normals;
  DeviceArray<SlicePlane> planes;
  DeviceArray<NearestForms> nearest;
};

class BrickPlan {
 public:
  BrickPlan(const Plan& plan, const DeviceSums& sums, cudaStream_t stream);

  /// Queues the insertion.
  void insert(const SliceSet& set, const Footprint& footprint, const SortedSlices& slices,
              const DeviceSlices& on_device, const Spectra& spectra);

 private:
  void list_bricks(float radius_voxels);

  const Plan& plan_;
  const DeviceSums& sums_;
  cudaStream_t stream_;
  std::array<AxisRange, 3> ranges_{};  ///< x, y and z.
  int depth_;
  std::vector<MonicPolynomial> polynomials_;
  DeviceArray<float> blob_table_;
  float listed_radius_voxels_ = 0;
  std::array<DeviceArray<Brick>, 3> bricks_;
  std::array<int, 3> brick_counts_{};
};

}  // namespace recfourier::gpu
