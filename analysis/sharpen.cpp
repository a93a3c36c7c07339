#include "analysis/sharpen.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "analysis/curves.hpp"

namespace recfourier::analysis {
namespace {

/// At coarser resolution the amplitudes follow the particle's shape, and not Wilson's statistics.
constexpr double kFitFromAngstrom = 10;
constexpr int kLeastFittedShells = 3;
/// A gain beyond this would lift the rounding errors of single precision above the signal.
constexpr double kGreatestGain = 1e12;

/// A factor for each |k|² of shell_table().
using Gains = std::vector<double>;

/// Σ|F| / box³ by |k|². Every step of the sharpening depends on |k| alone, so this gives the amplitudes after each.
std::vector<double> amplitude_sums(const Spectrum& spectrum, std::size_t size, int threads) {
  constexpr int kParts = 16;
  const int box = spectrum.box();
  std::vector<double> total(size);
  std::vector<std::vector<double>> parts(kParts);
  parallel_for(kParts, threads, [&](int part, int /*worker*/) {
    std::vector<double>& sums = parts[part] = total;
    for (int z = part; z < box; z += kParts) {
      for (int y = 0; y < box; ++y) {
        const Complex* row = spectrum.row(y, z);
        const std::size_t yz_sq = row_radius_sq(box, y, z);
        for (std::size_t x = 0; yz_sq + x * x < size; ++x) {
          sums[yz_sq + x * x] += std::sqrt(cross_power(row[x], row[x]).cross);
        }
      }
    }
  });
  const double scale = 1 / std::pow(box, 3);
  for (const std::vector<double>& part : parts) {
    for (std::size_t k_sq = 0; k_sq < size; ++k_sq) total[k_sq] += scale * part[k_sq];
  }
  return total;
}

double interpolate(std::span<const MtfPoint> mtf, double frequency_per_angstrom) {
  const auto above = std::ranges::upper_bound(mtf, frequency_per_angstrom, {}, &MtfPoint::frequency_per_angstrom);
  if (above == mtf.begin()) return mtf.front().value;
  if (above == mtf.end()) return mtf.back().value;
  const MtfPoint& below = above[-1];
  return std::lerp(below.value, above->value,
                   (frequency_per_angstrom - below.frequency_per_angstrom) /
                       (above->frequency_per_angstrom - below.frequency_per_angstrom));
}

void fit_guinier(Findings& findings, int last_shell) {
  Guinier& guinier = findings.guinier;
  const int first = std::max(static_cast<int>(std::ceil(findings.box * findings.voxel_angstrom / kFitFromAngstrom)),
                             findings.fsc.shells.first);
  std::vector<double> frequencies_sq;
  std::vector<double> logarithms;
  for (int shell = first; shell <= last_shell && guinier.weighted[shell] > 0; ++shell) {
    frequencies_sq.push_back(std::pow(findings.frequency_per_angstrom(shell), 2));
    logarithms.push_back(std::log(guinier.weighted[shell]));
  }
  if (logarithms.size() < kLeastFittedShells) return;
  guinier.fit = fit_line(frequencies_sq, logarithms);
  guinier.first_fitted_shell = first;
  guinier.last_fitted_shell = first + static_cast<int>(logarithms.size()) - 1;
}

void choose_b_factor(const ValidationSettings& settings, int last_shell, Findings& findings) {
  std::optional<double> b_factor = settings.b_factor_angstrom_sq;
  if (!b_factor && findings.guinier.fit) b_factor = 4 * findings.guinier.fit->slope;
  if (!b_factor) {
    findings.notices.push_back(fmt::format(
        "no B factor: the fit needs {} shells between {} Å and the resolution, so the sharpened map is only weighted "
        "and filtered. --b_factor gives one by hand",
        kLeastFittedShells, kFitFromAngstrom));
  } else if (-*b_factor / 4 * std::pow(findings.frequency_per_angstrom(last_shell + 1), 2) > std::log(kGreatestGain)) {
    findings.warnings.push_back(
        fmt::format("a B factor of {:g} Å² would leave only the map's last shells, so it is not applied. Give a "
                    "--b_factor nearer to 0",
                    *b_factor));
  } else {
    findings.b_factor_angstrom_sq = b_factor;
    if (*b_factor > 0) {
      findings.notices.push_back(
          fmt::format("the B factor of {:g} Å² is positive, so it blurs the map. A negative one sharpens", *b_factor));
    }
  }
}

/// By shell, what ends the sharpened map when no low-pass does. A shell with the share s of signal brings the map
/// nearer the truth only while its amplitude is under 2√s of the truth's, and s is a quarter at the resolution. So
/// beyond that the amplitude is at most 4s times the last resolved shell's, and s is not allowed to rise again.
std::vector<double> fading(const Findings& findings) {
  const std::vector<double>& amplitudes = findings.guinier.sharpened;
  const int last_shell = findings.fsc.resolved_shell();
  std::vector<double> factors(amplitudes.size(), 1);
  double fsc = kHalfMapThreshold;
  for (std::size_t shell = last_shell + 1; shell < factors.size(); ++shell) {
    fsc = std::clamp(findings.fsc.corrected[shell], 0.0, fsc);
    const double most = amplitudes[last_shell] * signal_share(fsc) / signal_share(kHalfMapThreshold);
    if (amplitudes[shell] > most) factors[shell] = most / amplitudes[shell];
  }
  return factors;
}

/// Rounded as RELION does.
std::optional<int> cutoff_shell(const ValidationSettings& settings, Findings& findings) {
  if (!settings.low_pass_angstrom) return std::nullopt;
  const double width_angstrom = findings.box * findings.voxel_angstrom;
  const auto shell =
      static_cast<int>(std::min(std::round(width_angstrom / *settings.low_pass_angstrom), 1.0 * findings.box));
  if (std::min(shell, findings.box / 2) > findings.fsc.resolved_shell() + 1) {
    findings.notices.push_back(
        fmt::format("--low_pass {:g} is finer than the resolution, so the last shells of the sharpened map are mostly "
                    "noise. Without it they fade with the FSC",
                    *settings.low_pass_angstrom));
  }
  return shell;
}

}  // namespace

Sharpening plan_sharpening(const Spectrum& mean, const ValidationSettings& settings, Findings& findings) {
  const int box = mean.box();
  const std::vector<int> shell_of = shell_table(box);
  const std::vector<double> sizes = shell_sizes(box);
  const std::vector<double> sums = amplitude_sums(mean, shell_of.size(), settings.threads);
  Gains gains(shell_of.size(), 1);
  // Multiplies the gains by factor(|k|, shell), and returns each shell's mean amplitude after that.
  const auto apply = [&](auto factor) {
    std::vector<double> means(sizes.size());
    for (std::size_t k_sq = 0; k_sq < gains.size(); ++k_sq) {
      if (gains[k_sq] != 0) gains[k_sq] *= factor(std::sqrt(k_sq), shell_of[k_sq]);
      means[shell_of[k_sq]] += gains[k_sq] * sums[k_sq] / sizes[shell_of[k_sq]];
    }
    return means;
  };

  Guinier& guinier = findings.guinier;
  guinier.original = apply([](double /*radius*/, int /*shell*/) { return 1.0; });
  if (!settings.mtf.empty()) {
    guinier.without_mtf = apply([&](double radius, int /*shell*/) {
      return 2 * radius < box ? 1 / interpolate(settings.mtf, findings.frequency_per_angstrom(radius)) : 1;
    });
  }
  const Gains without_mtf = gains;
  const std::vector<double>& fsc = findings.fsc.corrected;
  const int last_weighted = last_shell_above(fsc, 1e-4, findings.fsc.shells);
  guinier.weighted = apply([&](double /*radius*/, int shell) {
    return shell <= last_weighted && fsc[shell] > 0 ? std::sqrt(signal_share(fsc[shell])) : 0;
  });

  const int last_shell = findings.fsc.resolved_shell();
  fit_guinier(findings, last_shell);
  const std::optional<int> cutoff = cutoff_shell(settings, findings);
  choose_b_factor(settings, std::max(last_shell, std::min(cutoff.value_or(0), last_weighted)), findings);
  const double b_factor = findings.b_factor_angstrom_sq.value_or(0);
  const auto b_gain = [&](double radius) {  // Finite, also beyond the map's end.
    return std::exp(std::min(-b_factor / 4 * std::pow(findings.frequency_per_angstrom(radius), 2), 500.0));
  };
  guinier.sharpened =
      apply([&](double radius, int /*shell*/) { return b_factor == 0 || 2 * radius <= box ? b_gain(radius) : 0; });
  const std::vector<double> fade = fading(findings);
  apply([&](double radius, int shell) { return cutoff ? low_pass(radius, *cutoff) : fade[shell]; });

  Sharpening sharpening{.global = {gains.begin(), gains.end()}, .unweighted = {}};
  while (sharpening.global.size() > 1 && sharpening.global.back() == 0) sharpening.global.pop_back();
  if (!settings.local_spacing_angstrom) return sharpening;
  const double most_gain = std::max(b_gain(last_shell), 1.0);
  for (std::size_t k_sq = 0; k_sq < gains.size() && shell_of[k_sq] <= findings.fsc.shells.last; ++k_sq) {
    sharpening.unweighted.push_back(
        static_cast<float>(without_mtf[k_sq] * std::min(b_gain(std::sqrt(k_sq)), most_gain)));
  }
  return sharpening;
}

}  // namespace recfourier::analysis
