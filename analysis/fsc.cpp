#include "recfourier/analysis/fsc.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <limits>
#include <tuple>
#include <utility>

#include "analysis/spectrum.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

constexpr double kInfinity = std::numeric_limits<double>::infinity();

void check_same_box(const Volume& a, const Volume& b) {
  if (a.box != b.box) throw Error(fmt::format("maps of box {} and {} cannot be compared", a.box, b.box));
  if (a.box < 1) throw Error("empty maps cannot be compared");
}

double ratio(double dividend, double divisor) {
  if (divisor != 0) return dividend / divisor;
  return dividend == 0 ? 0 : kInfinity;
}

int last_shell_of(const FscCurve& curve) {
  return std::min(curve.last_shell, static_cast<int>(curve.correlation.size()) - 1);
}

/// Shells taken together. For noise, the score has a standard deviation of about 0.8.
class Pool {
 public:
  void add(double correlation, double voxels) {
    sum_ += correlation * voxels;
    voxels_ += voxels;
  }
  double score() const { return voxels_ > 0 ? sum_ / std::sqrt(voxels_) : 0; }

 private:
  double sum_ = 0;
  double voxels_ = 0;
};

/// How much more the scores outside `run` scatter than those of noise without a symmetry, whose voxels are all
/// independent.
double excess_scatter(const FscCurve& curve, std::span<const double> sizes, ShellRange run) {
  constexpr std::size_t kLeastBends = 4;
  const auto score = [&](int shell) { return curve.correlation[shell] * std::sqrt(sizes[shell]); };
  // Any signal there is smooth but for a few steps, so most second differences are the noise's, with six times its
  // variance.
  std::vector<double> bends;
  for (int shell = 2; shell < last_shell_of(curve); ++shell) {
    if (shell + 1 >= run.first && shell - 1 <= run.last) continue;
    bends.push_back(std::abs(score(shell - 1) - 2 * score(shell) + score(shell + 1)));
  }
  if (bends.size() < kLeastBends) return 1;
  const auto median = bends.begin() + std::ssize(bends) / 2;
  std::ranges::nth_element(bends, median);
  constexpr double kNormalMedian = 0.6745;
  return std::max(*median / (kNormalMedian * std::sqrt(6.0)) / 0.8, 1.0);
}

/// Adds up `terms(map value, reference value)` times the mask's square, or over the inscribed sphere, in a fixed order.
template <std::size_t kCount, class Terms>
std::array<double, kCount> weighted_sums(const Volume& map, const Volume& reference, const Volume* mask, int threads,
                                         Terms terms) {
  const int centre = map.box / 2;
  const int radius_sq = (centre - 1) * (centre - 1);
  std::vector<std::array<double, kCount>> planes(map.box);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int z = 0; z < map.box; ++z) {
    std::array<double, kCount> sums{};
    for (int y = 0; y < map.box; ++y) {
      const int room_sq = radius_sq - (z - centre) * (z - centre) - (y - centre) * (y - centre);
      if (room_sq < 0 && mask == nullptr) continue;
      const int reach = mask != nullptr ? centre : std::min(static_cast<int>(std::sqrt(room_sq)), centre);
      for (int x = centre - reach; x <= std::min(centre + reach, map.box - 1); ++x) {
        const double weight = mask != nullptr ? mask->at(x, y, z) : 1;
        const std::array<double, kCount> values = terms(map.at(x, y, z), reference.at(x, y, z));
        for (std::size_t i = 0; i < kCount; ++i) sums[i] += weight * weight * values[i];
      }
    }
    planes[z] = sums;
  }
  std::array<double, kCount> total{};
  for (const auto& sums : planes) {
    for (std::size_t i = 0; i < kCount; ++i) total[i] += sums[i];
  }
  return total;
}

}  // namespace

FscCurve fourier_shell_correlation(const Volume& a, const Volume& b, int threads, Faces faces, int last_shell) {
  check_same_box(a, b);
  analysis::Transform transform(a.box, threads);
  analysis::Spectrum spectrum_a(a.box);
  analysis::Spectrum spectrum_b(a.box);
  transform.forward(a, spectrum_a, faces, analysis::Extent::shells);
  transform.forward(b, spectrum_b, faces, analysis::Extent::shells);
  return {a.box, a.voxel_angstrom, fsc_of(shell_cross_power(spectrum_a, spectrum_b, threads), last_shell), last_shell};
}

bool faces_cut_density(const Volume& half1, const Volume& half2, int threads) {
  // The covariance of the halves is the power of their signal.
  struct Sums {
    double count = 0, first = 0, second = 0;
    analysis::CrossPower products{};

    void add(double a, double b) {
      *this = {count + 1, first + a, second + b, products};
      products.add({a * b, a * a, b * b});
    }
    void add(const Sums& other) {
      *this = {count + other.count, first + other.first, second + other.second, products};
      products.add(other.products);
    }
    analysis::CrossPower about_means() const {
      analysis::CrossPower central;
      central.add(products, 1 / count);
      central.add({first * second, first * first, second * second}, -1 / (count * count));
      return central;
    }
  };
  const int box = half1.box;
  const auto add = [&](Sums& sums, int x, int y, int z) { sums.add(half1.at(x, y, z), half2.at(x, y, z)); };
  const int step = (box + 63) / 64;
  std::vector<std::pair<Sums, Sums>> parts(box);
  parallel_for(box, threads, [&](int i, int /*worker*/) {
    Sums inside;
    for (int j = 0; i % step == 0 && j < box; j += step) {
      for (int k = 0; k < box; k += step) add(inside, k, j, i);
    }
    Sums faces;
    for (int j = 0; j < box; ++j) {
      for (const int end : {0, box - 1}) {
        add(faces, end, j, i);
        add(faces, j, end, i);
        add(faces, j, i, end);
      }
    }
    parts[i] = {inside, faces};
  });
  Sums inside;
  Sums faces;
  for (const auto& part : parts) {
    inside.add(part.first);
    faces.add(part.second);
  }
  const analysis::CrossPower on_faces = faces.about_means();
  return on_faces.cross > 0.02 * std::abs(inside.about_means().cross) &&
         on_faces.correlation() * std::sqrt(faces.count) > 4;
}

Faces faces_for(const Volume& half1, const Volume& half2, int threads, int last_shell) {
  if (!faces_cut_density(half1, half2, threads)) return Faces::kept;
  const FscCurve kept = fourier_shell_correlation(half1, half2, threads, Faces::kept, last_shell);
  const FscCurve faded = fourier_shell_correlation(half1, half2, threads, Faces::faded, last_shell);
  // The window leaves less noise, so an honest curve crosses later under it, and is near 0 from there on.
  const Resolution with_window = half_map_resolution(faded);
  if (!with_window.crossed || !std::isfinite(with_window.angstrom)) return Faces::kept;
  const auto shell_of = [&](const Resolution& resolution) {
    return kept.box * kept.voxel_angstrom / resolution.angstrom;
  };
  const double gain_shells = shell_of(with_window) - shell_of(half_map_resolution(kept));
  if (gain_shells < 0.5) return Faces::faded;
  if (gain_shells > 1.5) return Faces::kept;
  const std::vector<double> sizes = analysis::shell_sizes(kept.box);
  const auto resolved = static_cast<int>(shell_of(with_window));
  Pool excess;
  for (int shell = resolved + 1; shell <= last_shell_of(kept); ++shell) {
    excess.add(kept.correlation[shell] - std::max(faded.correlation[shell], 0.0) - 0.04, sizes[shell]);
  }
  return excess.score() > 4 ? Faces::faded : Faces::kept;
}

int last_shell_above(std::span<const double> correlation, double threshold, ShellRange shells) {
  int shell = shells.first - 1;
  while (shell < shells.last && shell + 1 < std::ssize(correlation) && correlation[shell + 1] >= threshold) ++shell;
  return shell;
}

std::optional<int> first_shell_of_signal(const FscCurve& unmasked) {
  // Six deviations without a symmetry, and three and a half with one. No shell of interest has room for more than 60
  // copies.
  constexpr double kLeastScore = 5;
  constexpr double kScorePerRootCopy = 2.75;
  const int copies = std::min(unmasked.copies, 60);
  const std::vector<double> sizes = analysis::shell_sizes(unmasked.box);
  const std::vector<double>& values = unmasked.correlation;
  // Under a symmetry so few values are free that it matters how near to 1 they agree, which Fisher's transform keeps.
  const auto evidence = [&](int shell) {
    const bool has_values = copies > 1 && shell > 2 && sizes.at(shell) >= 2 * copies;
    return has_values ? std::atanh(std::clamp(values[shell], -0.99, 0.99)) : values[shell];
  };
  Pool all;
  // Where a later run only adds the last straw, the signal still begins with the run that holds most of it.
  int strongest_first = 1;
  double strongest_score = 0;
  for (int first = 1; first <= last_shell_of(unmasked); ++first) {
    const int last = last_shell_above(values, kHalfMapThreshold, {first, unmasked.last_shell});
    Pool run;
    double score = 0;
    for (int shell = first; shell <= last; ++shell) {
      all.add(evidence(shell), sizes.at(shell));
      run.add(evidence(shell), sizes.at(shell));
      score = std::max({score, all.score(), run.score()});
      if (run.score() > strongest_score) std::tie(strongest_first, strongest_score) = std::pair(first, run.score());
    }
    if (score > kLeastScore) {
      const double least = copies > 1 ? kScorePerRootCopy * std::sqrt(copies)
                                      : kLeastScore * excess_scatter(unmasked, sizes, {first, last});
      if (score > least) return strongest_first;
    }
    first = last + 1;
    if (first <= last_shell_of(unmasked)) all.add(evidence(first), sizes.at(first));
  }
  return std::nullopt;
}

Resolution half_map_resolution(const FscCurve& unmasked) {
  const std::optional<int> first = first_shell_of_signal(unmasked);
  return first ? resolution_at(unmasked, kHalfMapThreshold, *first) : Resolution{kInfinity, true};
}

Resolution resolution_at(const FscCurve& curve, double threshold, int first_shell) {
  const std::vector<double>& values = curve.correlation;
  const int shell = last_shell_above(values, threshold, {first_shell, curve.last_shell});
  if (shell < first_shell) return {kInfinity, true};
  if (shell == last_shell_of(curve)) return {1 / curve.frequency_per_angstrom(shell), false, shell < curve.box / 2};
  const double beyond = (values[shell] - threshold) / (values[shell] - values[shell + 1]);
  return {1 / curve.frequency_per_angstrom(shell + beyond), true};
}

std::optional<std::string> describe_dip(const FscCurve& curve, int first_shell, double independent_share) {
  const std::vector<double>& values = curve.correlation;
  const std::vector<double> sizes = analysis::shell_sizes(curve.box);
  int last_run = first_shell;  // Where the last run begins that is above the threshold by more than chance.
  int start = first_shell;
  Pool run;
  for (int shell = first_shell; shell <= last_shell_of(curve); ++shell) {
    run.add(values[shell] - kHalfMapThreshold, sizes[shell] * independent_share);
    if (values[shell] < kHalfMapThreshold) {
      run = {};
      start = shell + 1;
    } else if (run.score() > 1.5) {
      last_run = start;
    }
  }
  // A dip in the first two shells means nothing, for they hold so few voxels.
  const int from = last_run > first_shell ? first_shell : std::min(first_shell, 3);
  if (last_run == from) return std::nullopt;
  const Resolution dip = resolution_at(curve, kHalfMapThreshold, from);
  return fmt::format("dips below {} at {:.2f} Å, recovers, and ends at {}. Its resolution is the {} of these",
                     kHalfMapThreshold, std::min(dip.angstrom, 1 / curve.frequency_per_angstrom(from)),
                     to_string(resolution_at(curve, kHalfMapThreshold, last_run)),
                     from == first_shell ? "first" : "second");
}

std::string to_string(const Resolution& resolution) {
  if (!std::isfinite(resolution.angstrom)) return "none (the maps do not correlate)";
  const char* limit = resolution.cut_short ? " (the last shell with data)" : " (the sampling limit)";
  return fmt::format("{:.2f} Å{}", resolution.angstrom, resolution.crossed ? "" : limit);
}

MapError map_error(const Volume& map, const Volume& reference, int threads, const Volume* mask) {
  check_same_box(map, reference);
  if (mask != nullptr) check_same_box(map, *mask);
  const auto [count, sum_map, sum_reference, reference_sq, difference_sq] =
      weighted_sums<5>(map, reference, mask, threads, [](double m, double r) {
        return std::array{1.0, m, r, r * r, (m - r) * (m - r)};
      });
  const double mean_map = sum_map / count;
  const double mean_reference = sum_reference / count;
  const auto [covariance, variance] = weighted_sums<2>(map, reference, mask, threads, [=](double m, double r) {
    return std::array{(m - mean_map) * (r - mean_reference), (r - mean_reference) * (r - mean_reference)};
  });
  const double scale = variance > 0 ? covariance / variance : 1;
  const double offset = mean_map - scale * mean_reference;
  const auto [residual_sq] = weighted_sums<1>(map, reference, mask, threads, [=](double m, double r) {
    return std::array{(m - offset - scale * r) * (m - offset - scale * r)};
  });
  // A flat map fits any reference with scale 0 and no residual, which must not read as a perfect match.
  const double fitted = scale == 0 ? kInfinity : std::sqrt(ratio(residual_sq, scale * scale * reference_sq));
  return {std::sqrt(ratio(difference_sq, reference_sq)), scale, offset, fitted};
}

}  // namespace recfourier
