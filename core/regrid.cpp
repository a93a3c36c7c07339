#include "recfourier/core/regrid.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/error.hpp"

namespace recfourier {

namespace {

constexpr double kSecondAlpha = 10.5;
/// Beyond this B₂ nears zero, and dividing by it would only raise what is aliased.
constexpr double kFarthestSecondFraction = 0.55;

/// 2 I₁(z) / z, which goes on as 2 J₁ for negative z².
double disc_transform(double z_sq) {
  double total = 0;
  double term = 1;
  for (int k = 1; std::abs(term) > 1e-13; ++k) {
    total += term;
    term *= z_sq / (4.0 * k * (k + 1));
  }
  return total;
}

}  // namespace

SecondBlob::SecondBlob(const Plan& plan)
    : flat_(plan.settings().helix ||
            std::ranges::all_of(plan.settings().operators,
                                [](const Matrix3& g) { return std::abs(g[2][2]) > 1 - 1e-9; })),
      blob_({kRegridRadiusVoxels, 0, kSecondAlpha}) {
  const double alpha = blob_.shape().alpha;
  const double area = std::numbers::pi * kRegridRadiusVoxels * kRegridRadiusVoxels;
  if (flat_) scale_ = std::cyl_bessel_i(0, alpha) / (blob_.value(0) * area * disc_transform(alpha * alpha));
}

double SecondBlob::value(const Vector3& offset_voxels) const {
  return flat_ && std::abs(offset_voxels[2]) > 0.5 ? 0 : scale_ * blob_.value(dot(offset_voxels, offset_voxels));
}

double SecondBlob::transform(double fraction_sq) const {
  fraction_sq = std::min(fraction_sq, kFarthestSecondFraction * kFarthestSecondFraction);
  if (!flat_) return blob_.transform(fraction_sq);
  const double alpha_sq = std::pow(blob_.shape().alpha, 2);
  return disc_transform(alpha_sq - std::pow(2 * std::numbers::pi * kRegridRadiusVoxels, 2) * fraction_sq) /
         disc_transform(alpha_sq);
}

BlobPolynomial SecondBlob::polynomial() const {
  std::optional<BlobPolynomial> fit = fit_polynomial(blob_);
  if (!fit || fit->degree > kRegridDegree) throw Error("the second blob has no polynomial");
  for (float& coefficient : fit->coefficients) coefficient *= static_cast<float>(scale_);
  return *fit;
}

std::vector<RegridTurn> regrid_turns(const Plan& plan) {
  const Helix helix = plan.settings().helix.value_or(Helix{});
  std::vector<RegridTurn> turns;
  for (int unit = -(helix.count / 2); unit < helix.count - helix.count / 2; ++unit) {
    const double rise_voxels = unit * helix.rise_angstrom / plan.voxel_angstrom();
    for (const Matrix3& g : plan.symmetry().coset_operators) {
      const Matrix3 back = transpose(multiply(rotation_about({0, 0, 1}, radians(unit * helix.twist_deg)), g));
      for (const float sign : {1.0F, -1.0F}) {
        RegridTurn& turn = turns.emplace_back();
        for (int i = 0; i < 9; ++i) turn.rows[i / 3][i % 3] = sign * static_cast<float>(back[i / 3][i % 3]);
        turn.turns_per_plane = static_cast<float>(back[2][2] * rise_voxels / plan.grid().size);
        turn.imaginary_sign = sign;
      }
    }
  }
  return turns;
}

RegridWindow regrid_window(const Plan& plan) {
  const SecondBlob blob(plan);
  const BlobPolynomial fit = blob.polynomial();
  RegridWindow window{
      .support_sq = fit.support_sq, .coefficients = {}, .radius_sq = regrid_radius_sq(plan), .flat = blob.is_flat()};
  std::copy_n(fit.coefficients.begin(), kRegridDegree + 1, window.coefficients);
  return window;
}

int regrid_radius_sq(const Plan& plan) {
  const double radius = plan.radius_voxels() + plan.blob().shape().radius_voxels + kRegridRadiusVoxels;
  return static_cast<int>(radius * radius);
}

bool moves_copies(const Plan& plan) {
  const Helix helix = plan.settings().helix.value_or(Helix{});
  return helix.count > 1 && helix.rise_angstrom != 0;
}

}  // namespace recfourier
