#include "recfourier/core/finish.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <cstdint>
#include <numbers>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

int shell_of(double radius_sq) { return static_cast<int>(std::lround(std::sqrt(radius_sq))); }
int all_shells(Grid grid) { return shell_of(3.0 * grid.centre() * grid.centre()) + 1; }
int squared(double radius) { return radius < 0 ? -1 : static_cast<int>(radius * radius + 1e-6); }

/// How many points of the cube [low, high]³ have each |x|² up to `largest_sq`.
std::vector<std::uint32_t> points_by_radius_sq(int low, int high, int largest_sq) {
  std::vector<std::uint32_t> in_plane(largest_sq + 1);
  for (int y = low; y <= high; ++y) {
    for (int x = low; x <= high; ++x) {
      if (x * x + y * y <= largest_sq) ++in_plane[x * x + y * y];
    }
  }
  std::vector<std::uint32_t> counts(largest_sq + 1);
  for (int z = 0; z <= std::max(-low, high); ++z) {
    const bool both_signs = z > 0 && -z >= low && z <= high;
    for (int r2 = z * z; r2 <= largest_sq; ++r2) counts[r2] += in_plane[r2 - z * z] << (both_signs ? 1 : 0);
  }
  return counts;
}

/// d̄, the mean of den over each shell. It is needed only as far as the blob reaches, and is 0 beyond.
std::vector<double> shell_means(const Plan& plan, VolumeOps& ops) {
  const Grid grid = plan.grid();
  const double farthest = plan.radius_voxels() + plan.blob().shape().radius_voxels;
  const int shells = std::min(static_cast<int>(farthest) + 2, all_shells(grid));
  // Shell s holds s² - s < |k|² <= s² + s.
  const std::vector<std::uint32_t> points = points_by_radius_sq(-grid.reach(), grid.reach(), shells * (shells - 1));
  std::vector<double> means = ops.shell_totals(shells);
  for (int s = 0; s < shells; ++s) {
    double count = 0;
    for (int r2 = s == 0 ? 0 : s * s - s + 1; r2 <= s * s + s; ++r2) count += points[r2];
    means[s] = count > 0 ? means[s] / count : 0;
  }
  means.resize(all_shells(grid));
  return means;
}

/// The Wiener term d̄ (1 - g) / g, with g = 2f / (1 + f) the signal's share in the full map.
std::vector<double> wiener_ridge(const Plan& plan, const std::vector<double>& means, const std::vector<double>& fsc) {
  std::vector<double> ridge(means.size());
  if (fsc.empty()) return ridge;
  for (std::size_t s = 0; s < ridge.size(); ++s) {
    const double at = static_cast<double>(s) * plan.map_box() / plan.grid().size;
    const auto below = static_cast<std::size_t>(at);
    const auto known = [&](std::size_t shell) { return fsc[std::min(shell, fsc.size() - 1)]; };
    const double f = std::max(0.0, std::lerp(known(below), known(below + 1), at - static_cast<double>(below)));
    const double g = std::clamp(2 * f / (1 + f), 0.001, 0.999);
    ridge[s] = means[s] * (1 - g) / g;
  }
  return ridge;
}

/// 1 / B by |x|², for a box of this size inside the padded one.
std::vector<double> inverse_blob_transform(const Plan& plan, int box) {
  const double size = plan.grid().size;
  std::vector<double> table(std::size_t{3} * (box / 2) * (box / 2) + 1);
  for (std::size_t r2 = 0; r2 < table.size(); ++r2) {
    table[r2] = 1 / plan.blob().transform(static_cast<double>(r2) / (size * size));
  }
  return table;
}

/// Xmipp's correction, mean(s) / (s B) with s = sinc²(|x| / 2N).
std::vector<double> xmipp_correction(const Plan& plan) {
  const int box = plan.map_box();
  std::vector<double> table = inverse_blob_transform(plan, box);
  const auto points = points_by_radius_sq(-(box / 2), (box - 1) / 2, static_cast<int>(table.size()) - 1);
  double mean = 0;
  for (std::size_t r2 = 0; r2 < table.size(); ++r2) {
    const double t = std::numbers::pi * std::sqrt(static_cast<double>(r2)) / (2 * box);
    const double s = r2 == 0 ? 1 : std::pow(std::sin(t) / t, 2);
    table[r2] /= s;
    mean += s * points[r2] / std::pow(box, 3);
  }
  for (double& factor : table) factor *= mean;
  return table;
}

Divisor damped(const std::vector<double>& means, double damping, const std::vector<double>& ridge, double radius) {
  Divisor divisor{.offset = ridge, .radius_sq = squared(radius)};
  for (std::size_t s = 0; s < means.size(); ++s) divisor.offset[s] += damping * means[s];
  return divisor;
}

void poll(const FinishRequest& request) {
  if (request.poll) request.poll();
}

/// Preconditioned conjugate gradients on N(v) = rhs. Slot::map holds v₀, and Slot::residual holds rhs.
Refinement conjugate_gradients(int steps, const Divisor& preconditioner, const FinishRequest& request, VolumeOps& ops) {
  ops.apply_normal(Slot::map, Slot::scratch);
  ops.combine(-1, Slot::scratch, 1, Slot::residual);
  ops.divide(preconditioner, Slot::residual, Slot::direction);
  double energy = ops.dot(Slot::residual, Slot::direction);

  Refinement result;
  for (; result.steps_kept < steps && energy != 0; ++result.steps_kept) {
    poll(request);
    // N is not always positive, so a step has to prove itself before the map takes it.
    ops.apply_normal(Slot::direction, Slot::scratch);
    const double curvature = ops.dot(Slot::direction, Slot::scratch);
    double next_energy = energy;
    if (curvature > 0) {
      ops.combine(-energy / curvature, Slot::scratch, 1, Slot::residual);
      ops.divide(preconditioner, Slot::residual, Slot::scratch);
      next_energy = ops.dot(Slot::residual, Slot::scratch);
    }
    if (!(next_energy < energy)) {
      result.notices.push_back(
          fmt::format("refinement stopped after {} of {} steps: the next would not have improved the fit",
                      result.steps_kept, steps));
      break;
    }
    ops.combine(energy / curvature, Slot::direction, 1, Slot::map);
    ops.combine(1, Slot::scratch, next_energy / energy, Slot::direction);
    energy = next_energy;
  }
  return result;
}

void make_xmipp_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  const std::vector<double>& fsc = request.regularizing_fsc;
  const Divisor divisor{.offset = fsc.empty() ? std::vector<double>(all_shells(plan.grid()))
                                              : wiener_ridge(plan, shell_means(plan, ops), fsc),
                        .least_den = 0.001};
  ops.synthesize(&divisor, xmipp_correction(plan), Slot::map);
}

Refinement make_least_squares_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  const int steps = plan.settings().refine_steps;
  const std::vector<double> means = shell_means(plan, ops);
  const std::vector<double> ridge = wiener_ridge(plan, means, request.regularizing_fsc);
  const std::vector<double> correction = inverse_blob_transform(plan, steps > 0 ? plan.grid().size : plan.map_box());
  const Divisor first = damped(means, 0.001, ridge, plan.radius_voxels());
  ops.synthesize(&first, correction, Slot::map);
  if (steps == 0) return {};

  poll(request);
  ops.synthesize(nullptr, correction, Slot::residual);
  ops.prepare_normal(correction, ridge);
  poll(request);
  return conjugate_gradients(steps, damped(means, 0.1, ridge, plan.radius_voxels() - 2), request, ops);
}

}  // namespace

Refinement make_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  poll(request);
  Refinement result;
  if (plan.settings().method == Method::xmipp) {
    make_xmipp_map(plan, request, ops);
  } else {
    result = make_least_squares_map(plan, request, ops);
  }
  if (!std::isfinite(ops.dot(Slot::map, Slot::map))) {
    throw Error("the map is not finite: the pixels, weights or CTF values are too large for float32");
  }
  return result;
}

}  // namespace recfourier
