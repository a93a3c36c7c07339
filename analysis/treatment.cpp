#include "analysis/treatment.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace recfourier::analysis {
namespace {

CrossPower pooled(std::span<const CrossPower> shells, int first, int last) {
  CrossPower sums;
  // Each shell counts alike, however the power falls.
  for (const CrossPower& shell : shells.subspan(first, last - first + 1)) {
    if (const double power = std::sqrt(shell.power_a * shell.power_b); power > 0) sums.add(shell, 1 / power);
  }
  return sums;
}

/// Of the halves' difference, among the eight voxels from this corner on. A flat solvent need not be 0.
double local_variance(const Volume& half1, const Volume& half2, int x, int y, int z) {
  double sum = 0;
  double squares = 0;
  for (int i = 0; i < 8; ++i) {
    const auto at = [&](const Volume& half) { return half.at(x + i % 2, y + i / 2 % 2, z + i / 4); };
    const double difference = at(half1) - at(half2);
    sum += difference;
    squares += difference * difference;
  }
  return std::max(squares / 8 - sum * sum / 64, 0.0);
}

}  // namespace

std::optional<int> low_pass_shell(std::span<const CrossPower> shells, int box) {
  // A reconstruction's noise is about level. It falls steeply only in the first shells, and the last one is half empty.
  constexpr int kFirstShell = 5;
  const std::vector<double> sizes = shell_sizes(box);
  std::vector<double> noise(shells.size() - 1);
  for (std::size_t i = 0; i < noise.size(); ++i) {
    noise[i] = (std::sqrt(shells[i].power_a * shells[i].power_b) - shells[i].cross) / sizes[i];
  }
  const auto stays_below = [&](int from, double level) {
    return from < std::ssize(noise) && *std::max_element(noise.begin() + from, noise.end()) < level;
  };
  for (int shell = kFirstShell; shell < std::ssize(noise); ++shell) {
    const bool is_edge = stays_below(shell + 3, noise[shell] / 30);
    if (!is_edge && !stays_below(2 * shell, noise[shell] / 1000)) continue;
    int last = shell;
    while (noise[last + 1] > noise[shell] / (is_edge ? 3 : 30)) ++last;
    return last;
  }
  return std::nullopt;
}

bool one_holds_the_other(std::span<const CrossPower> shells, int last_shell) {
  constexpr int kCoarseShells = 4;
  if (last_shell < 2 * kCoarseShells) return false;
  // Where there is next to no noise, the powers give the ratio of the grey scales.
  const CrossPower coarse = pooled(shells, 2, kCoarseShells);
  const double scales_sq = coarse.correlation() > 0.95 ? coarse.power_a / coarse.power_b : 1;
  const CrossPower fine = pooled(shells, last_shell - last_shell / 4, last_shell);
  const double powers = fine.power_a / fine.power_b / scales_sq;
  // With signal S and noise N, a half has S + N, the full map S + N / 2, and they share S + N / 2. Halves share only S.
  const double share_of_lesser = fine.correlation() * std::sqrt(std::max(powers, 1 / powers));
  return fine.correlation() > 0.5 && fine.correlation() < 0.92 && share_of_lesser > 0.94;
}

FlatShares flat_shares(const Volume& half1, const Volume& half2, const Volume& mask) {
  struct Sample {
    double variance;
    double weight;
  };
  const int box = half1.box;
  const int step = 2 * std::max(box / 96, 1);
  const auto offset_sq = [&](int i) { return std::pow(i + 1 - box / 2.0, 2); };
  std::vector<Sample> samples;
  double sum = 0;
  double squares = 0;
  for (int z = 0; z + 1 < box; z += step) {
    for (int y = 0; y + 1 < box; y += step) {
      for (int x = 0; x + 1 < box; x += step) {
        // RELION and others flatten every map beyond this sphere.
        if (offset_sq(x) + offset_sq(y) + offset_sq(z) > std::pow(0.47 * box, 2)) continue;
        const double variance = local_variance(half1, half2, x, y, z);
        samples.push_back({variance, mask.box > 0 ? mask.at(x, y, z) : 1});
        sum += variance;
        squares += variance * variance;
      }
    }
  }
  if (sum == 0) return {};
  const double flat_below = 1e-4 * squares / sum;  // That ratio is the variance where there is noise.
  FlatShares flat;
  double weight = 0;
  for (const Sample& sample : samples) {
    weight += sample.weight;
    if (sample.variance < flat_below) flat = {flat.of_sphere + 1, flat.of_mask + sample.weight};
  }
  return {flat.of_sphere / static_cast<double>(samples.size()), weight > 0 ? flat.of_mask / weight : 0};
}

}  // namespace recfourier::analysis
