#include "recfourier/analysis/symmetry_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <vector>

#include "analysis/self_correlation.hpp"

namespace recfourier {
namespace {

using Group = std::vector<Matrix3>;

constexpr std::size_t kOperatorsScored = 6;
constexpr int kLargestFoldTried = 24;
/// Scores that differ by less are not told apart.
constexpr double kMargin = 0.2;
constexpr double kStandardErrors = 5;

struct Candidate {
  std::string setting;
  Group group;
};

bool contains(const Group& group, const Matrix3& g) {
  // The trace of Gᵀ H is 3 only for G = H.
  return std::ranges::any_of(
      group, [&](const Matrix3& h) { return dot(g[0], h[0]) + dot(g[1], h[1]) + dot(g[2], h[2]) > 3 - 1e-7; });
}

Group without(Group group, const Group& removed) {
  std::erase_if(group, [&](const Matrix3& g) { return contains(removed, g); });
  return group;
}

bool is_axial(const Group& group) {
  return std::ranges::all_of(group, [](const Matrix3& g) { return std::abs(g[2][2]) > 1 - 1e-6; });
}

/// The settings that people mistake for `given`.
std::vector<Candidate> candidates_for(const Group& given) {
  std::vector<Candidate> found;
  const auto add = [&](const std::string& name) {
    found.push_back({"--sym " + name, point_group(name).value_or(Group{})});
  };
  if (!is_axial(given)) {
    for (const char* name : {"i1", "i2", "i3", "i4", "o", "t"}) add(name);
    return found;
  }
  const bool has_two_folds = std::ranges::any_of(given, [](const Matrix3& g) { return g[2][2] < 0; });
  const int own_fold = static_cast<int>(given.size()) / (has_two_folds ? 2 : 1);
  for (int fold = 2; fold <= kLargestFoldTried; ++fold) {
    add(fmt::format("c{}", fold));
    if (!has_two_folds || std::abs(fold - own_fold) > 2 * own_fold / 3 + 1) continue;
    // The name dN stands for either axis, by the table's format, so a file says it without doubt.
    for (const double angle_deg : {0.0, fold % 2 == 1 ? 90.0 : 90.0 / fold}) {
      const double x = angle_deg == 90 ? 0 : std::cos(radians(angle_deg));
      const std::string turn = fmt::format("rot_axis {} 0 0 1", fold);
      const std::string flip = fmt::format("rot_axis 2 {:.9g} {:.9g} 0", x, std::sin(radians(angle_deg)));
      const std::string axis = angle_deg == 0    ? "on x"
                               : angle_deg == 90 ? "on y"
                                                 : fmt::format("{:g}° from x", angle_deg);
      found.push_back({fmt::format("d{} with a two-fold {} (a --sym file with the lines \"{}\" and \"{}\")", fold, axis,
                                   turn, flip),
                       parse_symmetry(fmt::format("{}\n{}", turn, flip), "")});
    }
  }
  return found;
}

/// Of a few operators, spread over `operators`.
struct Scores {
  Score mean;
  Score least;

  Scores(const SelfCorrelation& data, const Group& operators, int threads, double give_up_below = -1) {
    std::vector<Score> found(std::min(operators.size(), kOperatorsScored));
    if (found.empty()) return;
    least = found.front() = data.score(operators.front());
    if (least.value < give_up_below) return;
#pragma omp parallel for num_threads(std::min <int>(threads, kOperatorsScored))
    for (std::size_t i = 1; i < found.size(); ++i)
      found[i] = data.score(operators[i * (operators.size() - 1) / (found.size() - 1)]);
    std::erase_if(found, [](const Score& score) { return score.variance >= 1; });
    if (found.empty()) return;
    least = std::ranges::min(found, {}, &Score::value);
    // The operators see the same noise, so their mean is hardly more certain than each.
    mean.variance = 0;
    for (const Score& score : found) {
      mean.value += score.value / static_cast<double>(found.size());
      mean.variance += score.variance / static_cast<double>(found.size());
    }
  }
};

bool is_significant(Score score) { return std::abs(score.value) > kStandardErrors * std::sqrt(score.variance); }

/// Whether operators that score `own` are refuted by those of another setting, which all reach `other`.
bool is_refuted(Score own, Score other, bool by_subgroup) {
  if (own.variance >= 1 || !is_significant(other) || other.value < std::max(own.value, 0.0) + kMargin) return false;
  // A particle's true operators may score far apart, so a subgroup needs more than a lead.
  if (by_subgroup)
    return (own.value < -kMargin / 2 && is_significant(own)) || (other.value > 0.6 && own.value < other.value / 6);
  return other.value > 2 * own.value;
}

std::string doubt_about(const Group& given, const SelfCorrelation& data, const Scores& own, int threads) {
  if (own.least.value > 0.5) return "";
  const std::vector<Candidate> candidates = candidates_for(given);
  std::vector<std::string> verdicts(candidates.size());
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (std::size_t i = 0; i < candidates.size(); ++i) {
    const Group at_stake = without(given, candidates[i].group);
    if (at_stake.empty()) continue;
    const Group added = without(candidates[i].group, given);
    const Scores other(data, added.empty() ? without(candidates[i].group, {kIdentity3}) : added, 1, kMargin);
    if (other.least.value < kMargin) continue;
    const Score staked = Scores(data, at_stake, 1).mean;
    if (!is_refuted(staked, other.least, added.empty())) continue;
    verdicts[i] = fmt::format("{} fits them: it scores {:.2f}, and the operators that it lacks score {:.2f}",
                              candidates[i].setting, other.mean.value, staked.value);
  }
  // Every subgroup of the true group fits too.
  std::size_t best = 0;
  for (std::size_t i = 1; i < candidates.size(); ++i) {
    if (!verdicts[i].empty() && (verdicts[best].empty() || candidates[i].group.size() > candidates[best].group.size()))
      best = i;
  }
  if (!verdicts[best].empty()) return verdicts[best];
  if (own.mean.value > -kMargin || !is_significant(own.mean)) return "";
  return fmt::format(
      "it scores {:.2f}, far below zero; try --sym c1, and check that the poses are those of a refinement with this "
      "symmetry",
      own.mean.value);
}

}  // namespace

std::optional<SymmetryCheck> check_symmetry(const Plan& plan, Finisher& holder, std::span<const int> sums,
                                            int threads) {
  const Group& given = plan.settings().operators;
  if (plan.settings().copies != Copies::pending || given.size() < 2) return std::nullopt;
  const SelfCorrelation data(plan, holder, sums, is_axial(given));
  const Scores own(data, without(given, {kIdentity3}), threads);
  if (own.mean.variance >= 1) return std::nullopt;
  return SymmetryCheck{own.mean.value, std::sqrt(own.mean.variance), doubt_about(given, data, own, threads)};
}

}  // namespace recfourier
