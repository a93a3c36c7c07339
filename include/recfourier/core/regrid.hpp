#pragma once

// Symmetry on finished sums: their voxels are gridded again, like samples, under each operator (docs/method.md).

#include <vector>

#include "recfourier/core/blob_fits.hpp"
#include "recfourier/core/plan.hpp"

namespace recfourier {

inline constexpr int kRegridTaps = 4;
inline constexpr double kRegridRadiusVoxels = kRegridTaps / 2.0;
inline constexpr int kRegridDegree = 8;

/// b₂, whose integral is 1. Where every operator takes planes of constant z to such planes, it is a disc in one plane:
/// that has a third of the taps, and no error along z.
class SecondBlob {
 public:
  explicit SecondBlob(const Plan& plan);

  bool is_flat() const { return flat_; }
  double value(const Vector3& offset_voxels) const;
  /// B₂ at this squared distance from the centre, or from the z axis if flat, in padded boxes.
  double transform(double fraction_sq) const;
  BlobPolynomial polynomial() const;

 private:
  bool flat_;
  Blob blob_;
  double scale_ = 1;
};

/// One operator, or its Hermitian mate. The voxel k takes b₂(|rows · k - j|) of every stored voxel j, with num
/// multiplied by exp(-2πi jz · turns_per_plane), and then its imaginary part by `imaginary_sign`.
/// The voxels with jx = 0 count half, since they are stored on both sides of the origin.
struct RegridTurn {
  float rows[3][3];
  float turns_per_plane;
  float imaginary_sign;
};

/// b₂ as in BlobPolynomial, and the voxels that it can reach.
struct RegridWindow {
  float support_sq;
  float coefficients[kRegridDegree + 1];
  int radius_sq;
  bool flat;
};

/// One operator of each coset of the grid operators, for each unit of a helix.
std::vector<RegridTurn> regrid_turns(const Plan& plan);
RegridWindow regrid_window(const Plan& plan);

/// The sums are regridded for |k|² up to this.
int regrid_radius_sq(const Plan& plan);
/// Whether any copy moves along z.
bool moves_copies(const Plan& plan);

}  // namespace recfourier
