#include "core/shells.hpp"

#include <algorithm>
#include <cmath>
#include <limits>
#include <numeric>

#include "recfourier/core/regrid.hpp"

namespace recfourier {
namespace {

int all_shells(Grid grid) { return shell_of(3.0 * grid.centre() * grid.centre()) + 1; }

/// How far a sample is spread.
double spread_voxels(const Plan& plan) {
  return plan.blob().shape().radius_voxels + (plan.regrids() ? kRegridRadiusVoxels : 0);
}

/// points_by_radius_sq() for a square.
std::vector<std::uint32_t> points_in_plane(int low, int high, int largest_sq) {
  std::vector<std::uint32_t> in_plane(largest_sq + 1);
  for (int y = low; y <= high; ++y) {
    for (int x = low; x <= high; ++x) {
      if (x * x + y * y <= largest_sq) ++in_plane[x * x + y * y];
    }
  }
  return in_plane;
}

Shells::Table voxels_by_shell(const Plan& plan) {
  const Grid grid = plan.grid();
  const int shells = std::min(static_cast<int>(plan.radius_voxels() + spread_voxels(plan)) + 2, all_shells(grid));
  // Shell s holds s² - s < |k|² <= s² + s, so it is the difference of two balls, which are stacks of discs.
  std::vector<std::uint32_t> discs = points_in_plane(-grid.reach(), grid.reach(), shells * (shells - 1));
  std::partial_sum(discs.begin(), discs.end(), discs.begin());
  Shells::Table voxels(shells);
  for (int s = 0; s < shells; ++s) {
    for (int z = 0; z <= std::min(s, grid.reach()); ++z) voxels[s] += (z == 0 ? 1.0 : 2.0) * discs[s * s + s - z * z];
  }
  std::adjacent_difference(voxels.begin(), voxels.end(), voxels.begin());
  return voxels;
}

Shells::Table means_of(const std::vector<ShellTotals>& totals, double ShellTotals::*member,
                       const Shells::Table& voxels) {
  Shells::Table means(voxels.size());
  for (std::size_t s = 0; s < means.size(); ++s) means[s] = voxels[s] > 0 ? totals[s].*member / voxels[s] : 0;
  return means;
}

/// White noise gives a power in proportion to ρ. The outer shell with the least power has the least signal.
Shells::Table noise_power(const Shells::Table& power, double radius) {
  const int last = static_cast<int>(radius) - 2;
  double level = last < 1 ? 0 : std::numeric_limits<double>::infinity();
  for (int s = std::max(1, std::min(last, static_cast<int>(radius / 2))); s <= last; ++s) {
    level = std::min(level, power[s] / s);
  }
  Shells::Table noise(power.size());
  for (std::size_t s = 0; s < noise.size(); ++s) noise[s] = level * std::max(static_cast<double>(s), 1.0 / 6);
  return noise;
}

}  // namespace

std::vector<std::uint32_t> points_by_radius_sq(int low, int high, int largest_sq) {
  const std::vector<std::uint32_t> in_plane = points_in_plane(low, high, largest_sq);
  std::vector<std::uint32_t> counts(largest_sq + 1);
  for (int z = 0; z <= std::max(-low, high); ++z) {
    const bool both_signs = z > 0 && -z >= low && z <= high;
    for (int r2 = z * z; r2 <= largest_sq; ++r2) counts[r2] += in_plane[r2 - z * z] << (both_signs ? 1 : 0);
  }
  return counts;
}

Shells::Shells(const Plan& plan, VolumeOps& ops, bool with_noise) : plan_(plan), voxels_(voxels_by_shell(plan)) {
  const auto count = static_cast<int>(voxels_.size());
  means_ = means_of(ops.shell_totals(count, nullptr), &ShellTotals::den, voxels_);
  // Images of a coarser optics group leave the outer shells empty.
  int last = count - 1;
  while (last > 0 && !(means_[last] > 0)) --last;
  data_radius_ = last >= plan.radius_voxels() ? plan.radius_voxels() : last - plan.blob().shape().radius_voxels;
  means_.resize(all_shells(plan.grid()));
  if (!with_noise) return;

  const Divisor first = divisor(kLeastDamping, Table(means_.size()), plan.radius_voxels());
  const std::vector<ShellTotals> totals = ops.shell_totals(count, &first);
  power_ = means_of(totals, &ShellTotals::power, voxels_);
  variance_ = means_of(totals, &ShellTotals::variance, voxels_);
  noise_ = noise_power(power_, data_radius_);
}

Divisor Shells::divisor(double damping, const Table& extra, double radius) const {
  Divisor result{.offset = extra, .radius_sq = radius < 0 ? -1 : static_cast<int>(radius * radius + 1e-6)};
  for (std::size_t s = 0; s < means_.size(); ++s) result.offset[s] += damping * means_[s];
  return result;
}

double Shells::noise_over_signal(std::span<const double> fsc, std::size_t shell) const {
  const double at = static_cast<double>(shell) * plan_.map_box() / plan_.grid().size;
  const auto below = static_cast<std::size_t>(at);
  const auto known = [&](std::size_t i) { return fsc[std::min(i, fsc.size() - 1)]; };
  const double f = std::max(0.0, std::lerp(known(below), known(below + 1), at - static_cast<double>(below)));
  const double g = std::clamp(2 * f / (1 + f), 0.001, 0.999);
  return (1 - g) / g;
}

Shells::Table Shells::ridge(std::span<const double> fsc) const {
  Table ridge(means_.size());
  for (std::size_t s = 0; !fsc.empty() && s < voxels_.size(); ++s) {
    // The FSC is set by the noise of the poorly sampled directions, and d̄ by the others.
    const bool by_noise = plan_.settings().method == Method::least_squares && variance_[s] > 0;
    ridge[s] = (by_noise ? 1 / variance_[s] : means_[s]) * noise_over_signal(fsc, s);
  }
  return ridge;
}

Divisor Shells::wiener_filter(std::span<const double> fsc) const {
  // The solver has damped the poorly sampled voxels already, and has filled some that have no weight of their own.
  Divisor filter{.offset = ridge(fsc), .lift = means_};
  for (std::size_t s = 0; s < voxels_.size(); ++s) filter.offset[s] += means_[s] * (1 + noise_over_signal(fsc, s));
  return filter;
}

Shells::Table Shells::noise_to_signal(double share, double most) const {
  Table term(means_.size());
  for (std::size_t s = 0; s < voxels_.size(); ++s) {
    const double signal = share * share * std::max(power_[s] - noise_[s], 0.0);
    term[s] = means_[s] * (noise_[s] < most * signal ? noise_[s] / signal : most);
  }
  return term;
}

Shells::Table Shells::pull() const {
  constexpr double kBias = 0.3;  // ε, the error of v₀ as a share of the signal.
  return noise_to_signal(kBias, 10);
}

Shells::Table Shells::least_ridge() const {
  // Over the last quarter of the shells, power / ρ is level for noise, and falls by 4/3 even for a white signal.
  const double last = data_radius_ - 2;
  double fall = 1;
  for (auto s = static_cast<std::size_t>(std::max(1.0, 0.75 * last)); static_cast<double>(s) <= last; ++s) {
    if (noise_[s] > 0) fall = std::max(fall, power_[s] / noise_[s]);
  }
  const double level = std::clamp((1.6 - fall) / 0.35, 0.0, 1.0);
  Table ridge = noise_to_signal(1, 1);
  for (std::size_t s = 0; s < voxels_.size(); ++s) {
    // Where weights are uneven, more would hide the weak directions from the half maps' FSC.
    const double unevenness = std::max(1.0, variance_[s] * means_[s] / 2.5);
    ridge[s] = std::min(ridge[s], level * means_[s] * (0.01 + 0.03 / (unevenness * unevenness)));
  }
  return ridge;
}

double Shells::noise_energy(const Table& ridge) const {
  double energy = 0;
  for (std::size_t s = 0; s < voxels_.size(); ++s) {
    const double kept = 1 / (1 + ridge[s] * variance_[s]);
    energy += voxels_[s] * noise_[s] * variance_[s] * kept * kept;
  }
  return energy / std::pow(plan_.grid().size, 3);
}

}  // namespace recfourier
