#include "recfourier/analysis/trial/symmetry.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <complex>
#include <numeric>

#include "analysis/trial/half_sums.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::trial {
namespace {

constexpr std::array<std::size_t, 3> kRounds{400, 1600, 6400};
constexpr double kOuterShell = 24;
/// A turned voxel is rounded once more, which costs a few per cent on this grid.
constexpr int kPadding = 2;
constexpr std::size_t kOperatorsTried = 8;

constexpr double kAbsentBelow = 0.3;
constexpr double kPartialBelow = 0.6;
/// Without its mean about the axis, a ring that has another fold comes near -1 under some turn.
constexpr double kOtherFoldBelow = -0.3;
constexpr double kErrors = 3;

using Value = std::complex<float>;

bool contains(const Group& group, const Matrix3& g) {
  // The trace of Gᵀ H is 3 only for G = H.
  return std::ranges::any_of(
      group, [&](const Matrix3& h) { return dot(g[0], h[0]) + dot(g[1], h[1]) + dot(g[2], h[2]) > 3 - 1e-6; });
}

bool is_turn_about_z(const Matrix3& g) { return g[2][2] > 1 - 1e-6 && determinant(g) > 0; }

/// A few of the operators, none the inverse of another. The first ones generate the group, and the rest are spread.
Group operators_to_try(const Group& group) {
  Group distinct;
  for (const Matrix3& g : group) {
    if (!contains({kIdentity3}, g) && !contains(distinct, transpose(g))) distinct.push_back(g);
  }
  if (distinct.size() <= kOperatorsTried) return distinct;
  constexpr std::size_t kFirst = 3;
  Group chosen(distinct.begin(), distinct.begin() + kFirst);
  for (std::size_t i = 1; chosen.size() < kOperatorsTried; ++i) {
    chosen.push_back(distinct[kFirst - 1 + i * (distinct.size() - kFirst) / (kOperatorsTried - kFirst)]);
  }
  return chosen;
}

/// Each half's mean about the z axis.
class AxialMeans {
 public:
  explicit AxialMeans(const HalfSums& sums) : rings_(2 * sums.reach() + 2), means_(rings_ * (sums.reach() + 1)) {
    sums.for_each([&](int x, int y, int z, const Sums& both) {
      for (const int half : {0, 1}) {
        Sum& mean = means_[index(x, y, z)][half];
        mean = {mean.re + both[half].re, mean.im + both[half].im, mean.weight + both[half].weight};
      }
    });
  }

  Value at(int x, int y, int z, int half) const {
    const Sum& mean = means_[index(x, y, z)][half];
    return Value(mean.re, mean.im) / mean.weight;
  }

 private:
  int index(int x, int y, int z) const {
    return z * rings_ + static_cast<int>(std::lrint(2 * std::sqrt(static_cast<float>(x * x + y * y))));
  }

  int rings_;
  std::vector<Sums> means_;
};

/// The sums for one agreement, by shell.
class Tally {
 public:
  /// The two halves' values at a voxel, and at its image.
  void add(int shell, float weight, const std::array<Value, 2>& here, const std::array<Value, 2>& there) {
    const auto product = [](Value a, Value b) { return a.real() * b.real() + a.imag() * b.imag(); };
    const double turned = weight * (product(here[0], there[1]) + product(here[1], there[0]));
    const double plain = weight * (product(here[0], here[1]) + product(there[0], there[1]));
    shells_[shell] += {turned, plain, turned * turned, turned * plain, plain * plain};
  }

  /// Up to the shell at which the halves share most clearly, since finer ones add only noise.
  Agreement agreement() const {
    Totals totals;
    Totals best;
    double best_significance = 5;
    for (std::size_t shell = 0; shell < shells_.size(); ++shell) {
      totals += shells_[shell];
      // A voxel is met twice: as itself, and as another's image.
      const double significance = totals.plain / std::sqrt(2 * totals.plain_sq + 1e-30);
      if (shell < 8 || shell % 4 != 0 || significance < best_significance) continue;
      best = totals;
      best_significance = std::max(best_significance, 0.9 * significance);
    }
    if (best.plain == 0) return {};
    const double value = best.turned / best.plain;
    const double residual_sq = best.turned_sq - 2 * value * best.both + value * value * best.plain_sq;
    return {value, std::sqrt(2 * std::max(residual_sq, 0.0)) / best.plain};
  }

 private:
  struct Totals {
    double turned = 0, plain = 0, turned_sq = 0, both = 0, plain_sq = 0;

    void operator+=(const Totals& more) {
      turned += more.turned;
      plain += more.plain;
      turned_sq += more.turned_sq;
      both += more.both;
      plain_sq += more.plain_sq;
    }
  };
  std::array<Totals, static_cast<std::size_t>(kOuterShell) + 1> shells_{};
};

struct OperatorScore {
  Agreement whole;
  Agreement off_axis;  ///< For a turn about z: without the mean about that axis, which any such turn keeps.
};

/// Both terms of the ratio are taken over the same voxels, so neither the views nor the particle's shape bias it.
OperatorScore score(const HalfSums& sums, const AxialMeans& means, const Matrix3& g) {
  const bool about_z = is_turn_about_z(g);
  const auto is_reached = [](const Sums& both) { return std::min(both[0].weight, both[1].weight) > 1e-6F; };
  const auto value = [](const Sum& sum, float mirror) { return Value(sum.re, mirror * sum.im) / sum.weight; };
  const auto rounded = [](double place) { return static_cast<int>(place + std::copysign(0.5, place)); };
  Tally whole;
  Tally off_axis;
  sums.for_each([&](int x, int y, int z, const Sums& here) {
    if (!is_reached(here)) return;
    const Vector3 voxel{1.0 * x, 1.0 * y, 1.0 * z};
    const int mirror = dot(g[2], voxel) < -0.5 ? -1 : 1;
    const int gx = mirror * rounded(dot(g[0], voxel));
    const int gy = mirror * rounded(dot(g[1], voxel));
    const int gz = std::abs(rounded(dot(g[2], voxel)));
    const Sums* there = sums.find(gx, gy, gz);
    if (there == nullptr || !is_reached(*there)) return;
    const float weight =
        1 / (1 / here[0].weight + 1 / here[1].weight + 1 / (*there)[0].weight + 1 / (*there)[1].weight);
    const auto shell = static_cast<int>(std::lrint(std::sqrt(dot(voxel, voxel)) / kPadding));
    std::array a{value(here[0], 1), value(here[1], 1)};
    std::array b{value((*there)[0], mirror), value((*there)[1], mirror)};
    whole.add(shell, weight, a, b);
    if (!about_z) return;
    for (const int half : {0, 1}) {
      a[half] -= means.at(x, y, z, half);
      b[half] -= means.at(x, y, z, half);
    }
    off_axis.add(shell, weight, a, b);
  });
  return {whole.agreement(), off_axis.agreement()};
}

bool is_below(Agreement agreement, double limit) { return agreement.value + kErrors * agreement.error < limit; }
bool is_above(Agreement agreement, double limit) { return agreement.value - kErrors * agreement.error > limit; }

SymmetryVerdict verdict_of(std::span<const OperatorScore> scores) {
  SymmetryVerdict verdict;
  for (const OperatorScore& one : scores) {
    // Where the errors are large, it is enough that even a good part of the symmetry is ruled out.
    const bool is_likely_absent = one.whole.value + 2 * one.whole.error < kAbsentBelow;
    if (is_likely_absent && is_below(one.whole, kPartialBelow)) verdict.presence = Presence::absent;
    if (one.whole.is_known() && (!verdict.worst.is_known() || one.whole.value < verdict.worst.value)) {
      verdict.worst = one.whole;
    }
  }
  if (verdict.presence == Presence::absent) return verdict;
  for (const OperatorScore& one : scores) {
    if (is_below(one.off_axis, kOtherFoldBelow)) return {Presence::absent, one.off_axis};
  }
  if (verdict.worst.value < kPartialBelow) {
    if (is_below(verdict.worst, 0.8)) verdict.presence = Presence::partial;
  } else if (is_above(verdict.worst, kAbsentBelow)) {
    verdict.presence = Presence::present;
  }
  return verdict;
}

}  // namespace

SymmetryTrial::SymmetryTrial(Sample& sample)
    : sample_(sample),
      sums_(std::make_unique<HalfSums>(Shells{1.5, std::min(kOuterShell, sample.shells().outer)}, kPadding,
                                       RoundPart::removed)) {
  take_more();
}

SymmetryTrial::~SymmetryTrial() = default;

bool SymmetryTrial::take_more() {
  const auto* next = std::ranges::upper_bound(kRounds, taken_);
  if (next == kRounds.end() || taken_ >= sample_.size()) return false;
  sums_->insert(sample_, sample_.spectra(taken_, *next), {});
  taken_ = *next;
  return true;
}

SymmetryVerdict SymmetryTrial::judge(const Group& group, Observer& observer) {
  const Group operators = operators_to_try(group);
  std::vector<OperatorScore> scores(operators.size());
  for (;;) {
    observer.poll();
    const AxialMeans means(*sums_);
    parallel_for(static_cast<int>(scores.size()), sample_.threads(),
                 [&](int index, int /*worker*/) { scores[index] = score(*sums_, means, operators[index]); });
    const SymmetryVerdict verdict = verdict_of(scores);
    const bool is_settled = verdict.presence == Presence::present && is_above(verdict.worst, kPartialBelow) &&
                            std::ranges::all_of(scores, &Agreement::is_known, &OperatorScore::whole);
    if (is_settled || verdict.presence == Presence::absent || !take_more()) return verdict;
  }
}

std::optional<std::size_t> SymmetryTrial::largest_present(std::span<const Group> groups) {
  // It takes more images to find a group than to refuse one.
  if (taken_ == kRounds.front()) take_more();
  const AxialMeans means(*sums_);
  const auto holds = [&](const Matrix3& g) {
    const auto [whole, off_axis] = score(*sums_, means, g);
    return whole.value > kPartialBelow && is_above(whole, kAbsentBelow) &&
           (!is_turn_about_z(g) || (off_axis.value > kPartialBelow && is_above(off_axis, 0)));
  };
  std::vector<std::size_t> sizes(groups.size());
  parallel_for(static_cast<int>(groups.size()), sample_.threads(), [&](int index, int /*worker*/) {
    if (std::ranges::all_of(operators_to_try(groups[index]), holds)) sizes[index] = groups[index].size();
  });
  const auto largest = std::ranges::max_element(sizes);
  if (largest == sizes.end() || *largest == 0) return std::nullopt;
  return largest - sizes.begin();
}

// Among views that an operator maps onto each other, a view's image is as near to another view as the view itself.
std::vector<bool> views_fill_one_unit(std::span<const Entry> entries, std::span<const Group> groups,
                                      const Group& given) {
  constexpr std::size_t kViews = 256;
  constexpr std::size_t kProbes = 96;
  if (entries.size() < kProbes) return std::vector<bool>(groups.size());
  std::vector<Vector3> views;
  for (const Entry& entry : entries.first(std::min(entries.size(), kViews))) {
    views.push_back(euler_matrix(entry.particle.angles)[2]);
  }
  const auto has_view_within = [&](double cosine, const Vector3& direction, std::size_t except) {
    return std::ranges::any_of(
        views, [&](const Vector3& view) { return dot(direction, view) >= cosine && &view != &views[except]; });
  };
  std::array<double, kProbes> nearest_cosines{};
  for (std::size_t i = 0; i < kProbes; ++i) {
    for (std::size_t j = 0; j < views.size(); ++j) {
      if (j != i) nearest_cosines[i] = std::max(nearest_cosines[i], dot(views[i], views[j]) - 1e-9);
    }
  }
  const auto leads_away = [&](const Matrix3& g) {
    if (contains(given, g)) return true;
    std::size_t as_near = 0;
    for (std::size_t i = 0; i < kProbes; ++i) {
      if (has_view_within(nearest_cosines[i], multiply(g, views[i]), i) && ++as_near > kProbes / 8) return false;
    }
    return true;
  };
  std::vector<bool> found;
  for (const Group& group : groups) {
    const bool is_larger =
        group.size() > given.size() && std::ranges::all_of(given, [&](const Matrix3& g) { return contains(group, g); });
    found.push_back(is_larger && std::ranges::all_of(operators_to_try(group), leads_away));
  }
  return found;
}

}  // namespace recfourier::trial
