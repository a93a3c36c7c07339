#pragma once

#include <vector>

#include "recfourier/core/settings.hpp"

namespace recfourier {

/// B comes close to zero in the corners of the padded box, so least_squares takes it no farther out than |x| / P =
/// this.
inline constexpr double kFarthestFraction = 0.7;

/// The Kaiser-Bessel window b(r), with integral 1, and its transform B.
class Blob {
 public:
  explicit Blob(const BlobShape& shape);

  const BlobShape& shape() const { return shape_; }
  /// b is zero from this r² on. It lies just inside radius², so that rounding cannot decide
  /// whether a voxel at exactly the radius counts.
  double support_sq() const { return support_sq_; }
  /// b at the squared distance r², in voxels².
  double value(double distance_sq) const;
  /// B at the squared distance (|x| / P)² from the centre of the padded box. B(0) = 1.
  double transform(double fraction_sq) const;
  /// The (|x| / P)² at which B first reaches zero.
  double first_zero_sq() const;

 private:
  BlobShape shape_;
  double support_sq_;
  std::vector<double> value_series_;
  std::vector<double> transform_series_;
};

/// b at r² = i · support_sq / intervals for i up to `intervals` (the last from inside), then one more copy
/// of the last. Linear interpolation in it serves any blob.
std::vector<float> blob_table(const Blob& blob, int intervals = 4096);

}  // namespace recfourier
