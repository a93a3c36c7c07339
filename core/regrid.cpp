#include "recfourier/core/regrid.hpp"

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"

namespace recfourier {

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
  const std::optional<BlobPolynomial> fit = fit_polynomial(Blob(kRegridBlob));
  if (!fit || fit->degree > kRegridDegree) throw Error("the second blob has no polynomial");
  RegridWindow window{.support_sq = fit->support_sq, .coefficients = {}, .radius_sq = regrid_radius_sq(plan)};
  std::copy_n(fit->coefficients.begin(), kRegridDegree + 1, window.coefficients);
  return window;
}

int regrid_radius_sq(const Plan& plan) {
  const double radius = plan.radius_voxels() + plan.blob().shape().radius_voxels + kRegridBlob.radius_voxels;
  return static_cast<int>(radius * radius);
}

bool moves_copies(const Plan& plan) {
  const Helix helix = plan.settings().helix.value_or(Helix{});
  return helix.count > 1 && helix.rise_angstrom != 0;
}

}  // namespace recfourier
