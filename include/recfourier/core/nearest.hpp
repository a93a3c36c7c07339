#pragma once

// --fast rounds positions to voxels and samples. Plain float32 would round a few in 10⁵ the other way than float64,
// and each of those picks another sample, so the positions are kept in two parts.

namespace recfourier {

/// A linear form in a voxel's coordinates, with coefficients coarse + fine. The coarse ones are multiples of
/// kCoarseStep, so their part is exact in float32 on any allowed grid.
struct SplitForm {
  static constexpr double kCoarseStep = 0x1p-10;
  float coarse[3];
  float fine[3];
};

struct NearestForms {
  SplitForm crossing;  ///< Where a voxel's column meets the slice. The coefficient along the column is 0.
  SplitForm u, v;
};

}  // namespace recfourier
