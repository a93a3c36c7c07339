#include "core/solver.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <utility>

namespace recfourier {

// Preconditioned conjugate residuals on A δ = r, with A = N + Λ. They need only z = Q(r) and not r itself.
// Slot::search is z, Slot::direction is p, and Slot::image is A p.
Convergence refine(const Plan& plan, const Shells& shells, const Shells::Table& ridge, const FinishRequest& request,
                   VolumeOps& ops) {
  constexpr double kDamping = 0.1;
  constexpr double kConverged = 2e-4;    // Of the residual.
  constexpr double kLostInNoise = 0.03;  // A step's length over the noise's.

  Shells::Table offset = shells.pull();
  std::ranges::transform(offset, ridge, offset.begin(), std::plus{});
  const Divisor preconditioner = shells.divisor(kDamping, offset, shells.data_radius() - 2);
  const double least_step_sq = kLostInNoise * kLostInNoise * shells.noise_energy(ridge);

  const double scale = std::abs(ops.dot(Slot::scratch, Slot::map));
  ops.apply_normal(ridge, Slot::map, Slot::image);
  ops.combine(-1, Slot::image, 1, Slot::scratch);
  ops.divide(preconditioner, Slot::scratch, Slot::search);
  double energy = ops.dot(Slot::scratch, Slot::search);  // r · Q(r), which every step lowers.

  Convergence result;
  double curvature = 0;  // z · A z
  while (result.steps < plan.settings().refine_steps && energy > kConverged * kConverged * scale) {
    if (request.poll) request.poll();
    ops.apply_normal(offset, Slot::search, Slot::scratch);
    const double previous = std::exchange(curvature, ops.dot(Slot::search, Slot::scratch));
    if (!(curvature > 0)) break;  // Aliasing has left N indefinite here, so a better fit is no better map.
    const double beta = result.steps == 0 ? 0 : curvature / previous;
    ops.combine(1, Slot::search, beta, Slot::direction);
    ops.combine(1, Slot::scratch, beta, Slot::image);

    ops.divide(preconditioner, Slot::image, Slot::scratch);
    const double alpha = curvature / ops.dot(Slot::image, Slot::scratch);
    ops.combine(alpha, Slot::direction, 1, Slot::map);
    ops.combine(-alpha, Slot::scratch, 1, Slot::search);
    energy -= alpha * curvature;
    ++result.steps;
    const double step_sq = alpha * alpha * ops.dot(Slot::direction, Slot::direction);
    if (step_sq < least_step_sq) break;
  }
  result.residual = scale > 0 ? std::sqrt(std::max(energy, 0.0) / scale) : 0;
  return result;
}

}  // namespace recfourier
