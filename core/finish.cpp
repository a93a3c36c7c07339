#include "recfourier/core/finish.hpp"

#include <algorithm>
#include <cmath>
#include <functional>
#include <future>
#include <numbers>
#include <utility>

#include "core/shells.hpp"
#include "core/solver.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/regrid.hpp"

namespace recfourier {
namespace {

/// value((|x| / P)²) by |x|², for a box of this size inside the padded one.
template <class Value>
std::vector<double> radial_table(const Plan& plan, int box, const Value& value) {
  const double size = plan.grid().size;
  std::vector<double> table(std::size_t{3} * (box / 2) * (box / 2) + 1);
  // Between so many knots, a straight line is right to 1e-8.
  const std::size_t step = 1 + table.size() / 16384;
  double high = value(0.0);
  for (std::size_t knot = 0; knot < table.size(); knot += step) {
    const double low = std::exchange(high, value(static_cast<double>(knot + step) / (size * size)));
    const double slope = (high - low) / static_cast<double>(step);
    table[knot] = low;
    for (std::size_t i = 1; i < step && knot + i < table.size(); ++i)
      table[knot + i] = low + slope * static_cast<double>(i);
  }
  return table;
}

constexpr double kFarthestSq = kFarthestFraction * kFarthestFraction;

/// Xmipp's correction, mean(s) / (s B) with s = sinc²(|x| / 2N).
std::vector<double> xmipp_correction(const Plan& plan) {
  const int box = plan.map_box();
  std::vector<double> table = radial_table(plan, box, [&](double at) { return 1 / plan.blob().transform(at); });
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

void poll(const FinishRequest& request) {
  if (request.poll) request.poll();
}

void make_xmipp_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  const std::vector<double>& fsc = request.regularizing_fsc;
  const Divisor divisor{
      .offset = fsc.empty() ? std::vector<double>(plan.grid().size + 1) : Shells(plan, ops, false).ridge(fsc),
      .least_den = 0.001};
  ops.synthesize(&divisor, {xmipp_correction(plan)}, Slot::map);
}

Convergence make_least_squares_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  const bool refines = plan.settings().refine_steps > 0;
  // A GPU would stand idle while this table is made.
  auto correcting = std::async(std::launch::async, [&] {
    return SpaceFactor{}.divided_by(apodisation(plan, refines ? plan.grid().size : plan.map_box()));
  });
  const Shells shells(plan, ops, refines || !request.regularizing_fsc.empty());
  const Shells::Table ridge = refines ? shells.least_ridge() : shells.ridge(request.regularizing_fsc);
  const SpaceFactor correction = correcting.get();
  const Divisor first = shells.divisor(kLeastDamping, ridge, plan.radius_voxels());
  ops.synthesize(&first, correction, Slot::map);
  if (!refines) return {};

  poll(request);
  ops.synthesize(nullptr, correction, Slot::scratch);
  ops.prepare_normal(correction);
  poll(request);
  const Convergence result = refine(plan, shells, ridge, request, ops);
  // Inside the solver, a term that grows a thousandfold between shells would cost many steps and gain nothing.
  if (!request.regularizing_fsc.empty()) {
    ops.combine(1, Slot::map, 0, Slot::scratch);
    ops.divide(shells.wiener_filter(request.regularizing_fsc), Slot::scratch, Slot::map);
  }
  return result;
}

}  // namespace

SpaceFactor SpaceFactor::divided_by(const SpaceFactor& other) const {
  const auto ratio = [](std::vector<double> table, const std::vector<double>& divisors) {
    table.resize(std::max(table.size(), divisors.size()), 1);
    for (std::size_t i = 0; i < divisors.size(); ++i) table[i] /= divisors[i];
    return table;
  };
  return {ratio(radial, other.radial), ratio(ring, other.ring)};
}

SpaceFactor apodisation(const Plan& plan, int box) {
  SpaceFactor factor{
      radial_table(plan, box, [&](double at) { return plan.blob().transform(std::min(at, kFarthestSq)); })};
  if (!plan.regrids()) return factor;
  const SecondBlob second(plan);
  std::vector<double> table = radial_table(plan, box, [&](double at) { return second.transform(at); });
  if (second.is_flat()) {
    factor.ring = std::move(table);
  } else {
    std::ranges::transform(factor.radial, table, factor.radial.begin(), std::multiplies{});
  }
  return factor;
}

void complete_sums(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  if (plan.imposes()) {
    // A move along z would carry B along, so B is taken out of num and put back afterwards.
    const auto blob_to_the = [&](int power) {
      const double farthest_sq = std::min(kFarthestSq, 0.8 * plan.blob().first_zero_sq());
      ops.apodise({radial_table(plan, plan.grid().size, [&](double at) {
        return at > farthest_sq ? 0 : (power < 0 ? 1 / plan.blob().transform(at) : plan.blob().transform(at));
      })});
      poll(request);
    };
    if (moves_copies(plan)) blob_to_the(-1);
    ops.regrid();
    poll(request);
    if (moves_copies(plan)) blob_to_the(1);
  }
  if (plan.symmetry().grid_operators.size() > 1) ops.average();
  if (plan.settings().fast) ops.convolve();
}

Convergence make_map(const Plan& plan, const FinishRequest& request, VolumeOps& ops) {
  poll(request);
  complete_sums(plan, request, ops);
  Convergence result;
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
