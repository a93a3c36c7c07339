#include "analysis/verdicts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "analysis/curves.hpp"

namespace recfourier::analysis {
namespace {

/// The axis about which the poor cones gather. The single worst one is a matter of chance.
Vector3 weakest_direction(const std::vector<Cone>& cones) {
  double mean_shell = 0;
  for (const Cone& cone : cones) mean_shell += cone.crossing_shell / static_cast<double>(cones.size());
  Matrix3 moments{};
  for (const Cone& cone : cones) {
    for (int i = 0; i < 9; ++i)
      moments[i / 3][i % 3] += (mean_shell - cone.crossing_shell) * cone.axis[i / 3] * cone.axis[i % 3];
  }
  return std::ranges::max(cones, {}, [&](const Cone& cone) { return dot(cone.axis, multiply(moments, cone.axis)); })
      .axis;
}

/// How many shells sooner than the unmasked curve the corrected one crosses, whether it is used or not.
int shells_lost_to_mask(const FscCurves& fsc) {
  const int randomized_from = fsc.randomized.empty() ? static_cast<int>(fsc.masked.size()) : fsc.randomized_from_shell;
  return last_shell_above(fsc.unmasked, kHalfMapThreshold, fsc.shells) -
         last_shell_above(correct_for_mask(fsc.masked, fsc.randomized, randomized_from), kHalfMapThreshold, fsc.shells);
}

}  // namespace

void judge_mask(Findings& findings, const MaskShares& shares, bool automatic) {
  const FscCurves& fsc = findings.fsc;
  constexpr std::string_view kAdvice = "Give a wider mask with a softer edge in --mask";
  if (!fsc.uses_mask) {
    // Between two noisy curves, one shell is chance.
    if (automatic || shells_lost_to_mask(fsc) == 1) {
      findings.notices.push_back(fmt::format("the {}mask does not improve the resolution, so the unmasked FSC is used",
                                             automatic ? "automatic " : ""));
    } else {
      findings.warnings.push_back(fmt::format(
          "the mask lowers the resolution, so the unmasked FSC is used: it is too tight, or cuts the particle. {}",
          kAdvice));
    }
    return;
  }
  const int shell = fsc.resolved_shell();
  if (fsc.randomized.empty() || shell < fsc.randomized_from_shell + kSpreadShells) return;
  // The automatic mask is soft, so it is named only for what chance does not give in a shell of this size.
  const double chance = automatic ? 3 / std::sqrt(4 * std::numbers::pi * shell * shell * shares.independent) : 0;
  if (fsc.randomized[shell] <= 0.1 + chance) return;
  const std::string evidence = fmt::format(
      "with random phases the masked halves still correlate by {:.2f} at the resolution", fsc.randomized[shell]);
  if (automatic) {
    findings.notices.push_back(fmt::format("under the automatic mask, {}. The figure is corrected for that", evidence));
  } else {
    findings.warnings.push_back(
        fmt::format("the mask is too tight or too sharp: {}, which may be overstated. {}", evidence, kAdvice));
  }
}

bool judge_treatment(Findings& findings, const Treatment& treatment, const Allowed& allowed) {
  const FscCurves& fsc = findings.fsc;
  const double filter_angstrom = 1 / findings.frequency_per_angstrom(fsc.shells.last);
  const bool is_masked = treatment.flat.of_sphere > 0.15;
  std::string cause;
  if (treatment.one_holds_the_other) {
    cause = "the two maps share their noise, as a half map and the full map do";
  } else if (treatment.is_filtered && fsc.resolved_shell() + 1 >= fsc.shells.last) {
    cause =
        fmt::format("the half maps were low-pass filtered at {:.1f} Å, where they still correlate", filter_angstrom);
  } else if (is_masked && (treatment.flat.of_mask > 0.002 || !fsc.uses_mask)) {
    // Random phases measure what our mask adds to the FSC, and not what an earlier one did.
    cause = "the half maps are masked already, and what that mask adds to their FSC cannot be measured";
  }

  if (cause.empty()) {
    if (treatment.is_filtered) {
      findings.notices.push_back(
          fmt::format("the half maps were low-pass filtered at {:.1f} Å, so the curves end there", filter_angstrom));
    }
    if (is_masked) findings.notices.emplace_back("the half maps are masked already, but outside the mask that is used");
    return true;
  }
  const Objection objection{Check::halves, cause + ": give the two unmasked, unfiltered halves of the refinement"};
  if (allowed.has(objection.check)) {
    findings.notices.push_back(objection.as_notice());
    return true;
  }
  findings.warnings.push_back("no resolution, mask or sharpened map, since " + objection.as_error());
  return false;
}

// The limits are cryoSPARC's. Noise and junk lower cFAR too, so only SCF* can speak against the views.
void judge_directions(Findings& findings, const std::optional<ConicalFsc>& conical,
                      const std::optional<Sampling>& sampling, bool helix, bool has_symmetry) {
  constexpr double kLeastCfar = 0.5;
  constexpr double kLeastScf = 0.81;       // 8 / π², which side views alone give.
  constexpr double kLeastHelixScf = 0.65;  // A filament has only those.
  constexpr double kChanceScore = 4;

  std::string smear;
  if (conical && conical->cfar < kLeastCfar) {
    const auto [worst, best] = std::ranges::minmax(conical->cones, {}, &Cone::crossing_shell);
    Vector3 weak = weakest_direction(conical->cones);
    for (double& part : weak) part = std::round(10 * part) / 10 + 0.0;  // Never "-0.0".
    smear = fmt::format(
        "the map is anisotropic: its resolution is {:.1f} Å in the best direction and {:.1f} Å in the worst (cFAR "
        "{:.2f}, below {}). Expect density that is smeared along (x, y, z) = ({:.1f}, {:.1f}, {:.1f})",
        1 / findings.frequency_per_angstrom(std::max(best.crossing_shell, 1.0)),
        1 / findings.frequency_per_angstrom(std::max(worst.crossing_shell, 1.0)), conical->cfar, kLeastCfar, weak[0],
        weak[1], weak[2]);
  }

  // A draw of n views from a sound set scatters by about 0.3 / √n.
  const double least_share = sampling ? (helix ? kLeastHelixScf : kLeastScf) * (1 - 1 / std::sqrt(sampling->views)) : 0;
  if (sampling && sampling->scf < least_share * sampling->scf_if_even) {
    findings.warnings.push_back(fmt::format(
        "the views are uneven (SCF* {:.2f}{}, below {}), {}. {} particles from the missing views, for instance from a "
        "tilted stage",
        sampling->scf,
        sampling->radius_voxels < kScfRadius ? fmt::format(" at a Fourier radius of {:g}", sampling->radius_voxels)
                                             : "",
        kLeastScf, smear.empty() ? "so the map may be anisotropic" : "and " + smear,
        has_symmetry ? "Add" : "If the particle has a symmetry, give it in --sym. Else add"));
  } else if (smear.empty()) {
    return;
  } else if (helix || conical->significance <= kChanceScore) {
    findings.notices.push_back(fmt::format(
        "cFAR is {:.2f}, below {}, but {}", conical->cfar, kLeastCfar,
        helix ? "a helix has its signal on layer lines, which lowers it" : "so weak a signal can give that by chance"));
  } else {
    findings.notices.push_back(
        fmt::format("{}. {}", smear,
                    sampling ? "SCF* does not blame the views, so look to noise, junk and the particle's shape"
                             : "Only the particles' SCF* can tell whether their views are the cause"));
  }
}

}  // namespace recfourier::analysis
