#include "recfourier/analysis/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "analysis/anisotropy.hpp"
#include "analysis/curves.hpp"
#include "analysis/local_resolution.hpp"
#include "analysis/mask.hpp"
#include "analysis/sharpen.hpp"
#include "analysis/spectrum.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::analysis {
namespace {

constexpr double kRandomizeBelowFsc = 0.8;

/// The two spectra that every step reuses.
class HalfSpectra {
 public:
  /// They start as those of the halves.
  HalfSpectra(const Volume& half1, const Volume& half2, int threads, Faces faces)
      : transform(half1.box, threads),
        first(half1.box),
        second(half1.box),
        half1_(&half1),
        half2_(&half2),
        faces_(faces) {
    if (half1.box != half2.box) throw Error(fmt::format("half maps have boxes of {} and {}", half1.box, half2.box));
    load(faces_);
  }

  /// It follows the density up to the faces.
  Volume make_mask(std::span<const double> unmasked, bool helix) {
    if (faces_ == Faces::faded) load(Faces::kept);
    Volume mask = automatic_mask(transform, first, second, unmasked, half1_->voxel_angstrom, helix);
    if (faces_ == Faces::faded) load(faces_);
    return mask;
  }

  std::vector<CrossPower> shells() const { return shell_cross_power(first, second, transform.threads()); }
  std::vector<double> fsc() const { return fsc_of(first, second, transform.threads()); }

  /// Adds the other curves to the unmasked one, and leaves the spectra of the masked halves.
  void apply(const Volume& mask, FscCurves& curves) {
    const int first_shell = last_shell_above(curves.unmasked, kRandomizeBelowFsc) + 1;
    if (first_shell < std::ssize(curves.unmasked)) {
      curves.randomized = randomized_fsc(mask, first_shell);
      curves.randomized_from_shell = first_shell;
    }
    transform.forward(*half1_, mask, first, faces_);
    transform.forward(*half2_, mask, second, faces_);
    curves.masked = fsc();
    std::vector<double> corrected = correct_for_mask(curves.masked, curves.randomized, first_shell);
    curves.uses_mask = last_shell_above(corrected) >= last_shell_above(curves.unmasked);
    if (curves.uses_mask) curves.corrected = std::move(corrected);
  }

  /// Frees the second spectrum, and makes the first that of the halves' mean.
  Spectrum& mean() {
    second = Spectrum(0);
    const auto mean_row = [&](int y, int z, float* row) {
      const float* one = row_of(*half1_, y, z);
      std::transform(one, one + half1_->box, row_of(*half2_, y, z), row, [](float a, float b) { return (a + b) / 2; });
    };
    transform.forward(mean_row, first);
    return first;
  }

  Transform transform;
  Spectrum first;
  Spectrum second;

 private:
  /// Small shells make a noisy curve, so a small box takes the mean of several draws, which costs it little.
  std::vector<double> randomized_fsc(const Volume& mask, int first_shell) {
    const int draws = static_cast<int>(std::clamp(std::pow(160.0 / mask.box, 3), 1.0, 8.0));
    std::vector<double> mean(mask.box / 2 + 1);
    for (int draw = 0; draw < draws; ++draw) {
      for (const int half : {0, 1}) {
        Spectrum& spectrum = half == 0 ? first : second;
        if (draw > 0) transform.forward(half == 0 ? *half1_ : *half2_, spectrum, faces_);
        randomize_phases(spectrum, first_shell, 2 * draw + half, transform.threads());
        transform.multiply(spectrum, mask);
      }
      std::ranges::transform(mean, fsc(), mean.begin(), std::plus{});
    }
    for (double& value : mean) value /= draws;
    return mean;
  }

  void load(Faces faces) {
    transform.forward(*half1_, first, faces);
    transform.forward(*half2_, second, faces);
  }

  const Volume* half1_;
  const Volume* half2_;
  Faces faces_;
};

Volume copy_of(const Volume& mask, double voxel_angstrom, int threads) {
  Volume copy(mask.box, voxel_angstrom);
  parallel_for(mask.box, threads,
               [&](int z, int /*worker*/) { std::copy_n(row_of(mask, 0, z), mask.box * mask.box, &copy.at(0, 0, z)); });
  return copy;
}

void judge_mask(Findings& findings, const MaskShares& shares, bool automatic) {
  const FscCurves& fsc = findings.fsc;
  constexpr std::string_view kCure = "Give a wider mask with a softer edge in --mask";
  if (!fsc.uses_mask) {
    const std::string remark = fmt::format(
        "the mask lowers the resolution, so the unmasked FSC is used: it is too tight, or cuts the particle. {}",
        kCure);
    // Between two noisy curves, one shell is chance.
    const int lost =
        last_shell_above(fsc.unmasked) -
        last_shell_above(correct_for_mask(fsc.masked, fsc.randomized,
                                          fsc.randomized.empty() ? findings.box : fsc.randomized_from_shell));
    if (automatic && lost == 1) {
      findings.notices.emplace_back("the mask does not improve the resolution, so the unmasked FSC is used");
    } else {
      findings.warnings.push_back(remark);
    }
    return;
  }
  const int shell = last_shell_above(fsc.corrected);
  if (fsc.randomized.empty() || shell < fsc.randomized_from_shell + kSpreadShells) return;
  // The automatic mask is soft, so it is blamed only for what chance does not give in a shell of this size.
  const double chance = automatic ? 3 / std::sqrt(4 * std::numbers::pi * shell * shell * shares.independent) : 0;
  if (fsc.randomized[shell] > 0.1 + chance) {
    findings.warnings.push_back(fmt::format(
        "the mask is too tight or too sharp: with random phases the masked halves still correlate by {:.2f} "
        "at the resolution, which may be overstated. {}",
        fsc.randomized[shell], kCure));
  }
}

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

/// The limits are cryoSPARC's. Few particles lower both figures by chance, which must not read as a fault.
void judge_directions(Findings& findings, const std::optional<ConicalFsc>& conical,
                      const std::optional<Sampling>& sampling, bool helix) {
  constexpr double kLeastCfar = 0.5;
  constexpr double kLeastScf = 0.81;       // 8 / π², which side views alone give.
  constexpr double kLeastHelixScf = 0.65;  // A filament has only those.
  constexpr double kChanceScore = 4;
  constexpr std::string_view kCure = "Add particles from the missing views, for instance from a tilted stage";

  const bool uneven = sampling && sampling->scf < (helix ? kLeastHelixScf : kLeastScf) * sampling->scf_if_even;
  const std::string views =
      uneven ? fmt::format("the views are uneven (SCF* {:.2f}, below {})", sampling->scf, kLeastScf) : "";
  const bool low = conical && conical->cfar < kLeastCfar;
  if (low && (uneven || (!helix && conical->significance > kChanceScore))) {
    const auto [worst, best] = std::ranges::minmax(conical->cones, {}, &Cone::crossing_shell);
    Vector3 weak = weakest_direction(conical->cones);
    for (double& part : weak) part = std::round(10 * part) / 10 + 0.0;  // Never "-0.0".
    findings.warnings.push_back(fmt::format(
        "the map is anisotropic: its resolution is {:.1f} Å in the best direction and {:.1f} Å in the worst (cFAR "
        "{:.2f}, below {}){}{}. Expect density that is smeared along (x, y, z) = ({:.1f}, {:.1f}, {:.1f}). {}",
        1 / findings.frequency_per_angstrom(best.crossing_shell),
        1 / findings.frequency_per_angstrom(std::max(worst.crossing_shell, 1.0)), conical->cfar, kLeastCfar,
        uneven ? ", and " : "", views, weak[0], weak[1], weak[2], kCure));
  } else if (uneven) {
    findings.warnings.push_back(fmt::format("{}, so the map may be anisotropic. {}", views, kCure));
  } else if (low) {
    findings.notices.push_back(fmt::format(
        "cFAR is {:.2f}, below {}, but {}", conical->cfar, kLeastCfar,
        helix ? "a helix has its signal on layer lines, which lowers it" : "so weak a signal can give that by chance"));
  }
}

void add_local_resolution(const Volume& half1, const Volume& half2, const ValidationSettings& settings,
                          Validation& result) {
  result.local_resolution = local_resolution(half1, half2, settings);
  result.findings.local_resolution = local_spread(result.local_resolution, result.mask);
  if (result.local_resolution.box == 0) {
    result.findings.warnings.push_back(
        fmt::format("no local resolution: no window fits a box of {:g} Å at a spacing of {:g} Å. Give "
                    "--local_resolution a smaller one",
                    half1.box * half1.voxel_angstrom, settings.local_spacing_angstrom.value()));
  }
}

/// Everything but local resolution. Returns the conical FSCs if the halves share a signal.
std::optional<ConicalFsc> add_global_figures(const Volume& half1, const Volume& half2,
                                             const ValidationSettings& settings, Validation& result) {
  Findings& findings = result.findings;
  FscCurves& fsc = findings.fsc;
  const auto curve = [&](std::vector<double> values) {
    return FscCurve{half1.box, half1.voxel_angstrom, std::move(values)};
  };

  HalfSpectra spectra(half1, half2, settings.threads, settings.faces);
  fsc.corrected = fsc.unmasked = spectra.fsc();
  if (!settings.independent) {
    findings.notices.emplace_back("the halves are not independent, so there is no mask, B factor or sharpened map");
    return std::nullopt;
  }
  if (!shares_signal(curve(fsc.unmasked))) {
    findings.warnings.emplace_back(
        "no resolution: the half maps agree no better than noise does, so there is no mask, B factor or sharpened map "
        "either. Check the poses, and that there are enough particles");
    return std::nullopt;
  }
  findings.unmasked_resolution = resolution_at(curve(fsc.unmasked));
  settings.poll();

  result.mask = settings.mask != nullptr ? copy_of(*settings.mask, half1.voxel_angstrom, settings.threads)
                                         : spectra.make_mask(fsc.unmasked, settings.helix);
  settings.poll();
  MaskShares shares;
  if (result.mask.box > 0) {
    shares = mask_shares(result.mask, settings.threads);
    findings.mask_share = shares.above_half;
    spectra.apply(result.mask, fsc);
    judge_mask(findings, shares, settings.mask == nullptr);
  } else {
    findings.warnings.emplace_back(
        "no mask: no density stands out of the noise at 15 Å, so the resolution and the sharpened map come from the "
        "unmasked FSC, and there is no postprocess.star. Give a mask with --mask");
  }
  findings.resolution = resolution_at(curve(fsc.corrected));
  settings.poll();

  ConicalFsc conical =
      conical_fsc(spectra.first, spectra.second, spectra.shells(), shares.independent, settings.threads);
  findings.cones = conical.cones;
  findings.cfar = conical.cfar;
  settings.poll();
  result.sharpened = sharpen(spectra.transform, spectra.mean(), settings, findings);
  return conical;
}

bool same_size(double a_angstrom, double b_angstrom) { return std::abs(a_angstrom / b_angstrom - 1) <= 1e-3; }

}  // namespace

Validation validate_halves(const Volume& half1, const Volume& half2, const ValidationSettings& settings,
                           const Views& views) {
  if (half1.box < 1) throw Error("empty half maps cannot be validated");
  if (settings.mask != nullptr && settings.mask->box != half1.box) {
    throw Error(fmt::format("a mask of box {} does not fit half maps of box {}", settings.mask->box, half1.box));
  }
  Validation result;
  result.findings.box = half1.box;
  result.findings.voxel_angstrom = half1.voxel_angstrom;
  const std::optional<ConicalFsc> conical = add_global_figures(half1, half2, settings, result);
  std::optional<Sampling> sampling;
  if (!views.directions.empty())
    result.findings.scf = sampling.emplace(sampling_compensation(views, settings.threads)).scf;
  judge_directions(result.findings, conical, sampling, settings.helix);
  if (conical && settings.local_spacing_angstrom) add_local_resolution(half1, half2, settings, result);
  return result;
}

std::size_t validation_bytes(int box, double voxel_angstrom, const ValidationSettings& settings) {
  const std::size_t map = sizeof(float) * box * box * box;
  // The cones' cells, the views' copies, histograms and sums by radius.
  const std::size_t tables =
      conical_fsc_bytes(settings.threads) + ((std::size_t{16} + settings.threads) << 20U) + std::size_t{64} * box * box;
  const std::size_t global = 2 * Spectrum::bytes(box, box / 2) + Transform::bytes(box, settings.threads) + map +
                             (settings.mask != nullptr ? 0 : automatic_mask_bytes(box, voxel_angstrom));
  const std::size_t local =
      settings.local_spacing_angstrom ? 2 * map + local_resolution_bytes(box, voxel_angstrom, settings) : 0;
  return tables + std::max(global, local);
}

std::optional<Resolution> resolution_under(const Volume& mask, const Volume& half1, const Volume& half2, int threads,
                                           Faces faces) {
  HalfSpectra spectra(half1, half2, threads, faces);
  FscCurves fsc;
  fsc.corrected = fsc.unmasked = spectra.fsc();
  if (!shares_signal({half1.box, half1.voxel_angstrom, fsc.unmasked})) return std::nullopt;
  if (mask.box == half1.box) spectra.apply(mask, fsc);
  return resolution_at({half1.box, half1.voxel_angstrom, fsc.corrected});
}

void add_reslog(Findings& findings, std::vector<ResLogPoint> points) {
  constexpr std::size_t kLeastPoints = 3;
  const int last_shell = findings.box / 2;
  std::vector<double> logarithms;
  std::vector<double> frequencies_sq;
  for (const auto& [particles, resolution_angstrom] : points) {
    if (!resolution_angstrom || *resolution_angstrom <= 1 / findings.frequency_per_angstrom(last_shell)) continue;
    logarithms.push_back(std::log(particles));
    frequencies_sq.push_back(1 / std::pow(*resolution_angstrom, 2));
  }
  ResLog& reslog = findings.reslog.emplace(ResLog{std::move(points)});
  if (logarithms.size() < kLeastPoints) {
    findings.notices.push_back(fmt::format(
        "no ResLog B factor: it needs {} subsets with a resolution short of the sampling limit, and there are {}",
        kLeastPoints, logarithms.size()));
  } else if (reslog.fit.emplace(fit_line(logarithms, frequencies_sq)).slope > 0) {
    reslog.b_factor_angstrom_sq = 2 / reslog.fit->slope;
  } else {
    findings.notices.emplace_back("no ResLog B factor: the resolution does not improve with the number of particles");
  }
}

void check_mask(const Volume& mask, const std::string& name, int box, double voxel_angstrom) {
  if (mask.box != box) throw Error(fmt::format("the mask {} has a box of {}, and the map has {}", name, mask.box, box));
  if (!same_size(mask.voxel_angstrom, voxel_angstrom)) {
    throw Error(fmt::format("the mask {} has a voxel of {:.5g} Å, and the map has {:.5g} Å", name, mask.voxel_angstrom,
                            voxel_angstrom));
  }
  constexpr double kRounding = 1e-6;
  const Statistics values = statistics(mask);
  if (!std::isfinite(values.mean)) throw Error(fmt::format("the mask {} holds NaN or infinity", name));
  if (values.minimum < -kRounding || values.maximum > 1 + kRounding) {
    throw Error(fmt::format("the mask {} has values from {:.7g} to {:.7g}, and a mask must lie between 0 and 1", name,
                            values.minimum, values.maximum));
  }
  if (values.maximum <= kRounding) throw Error(fmt::format("the mask {} is empty: it is 0 everywhere", name));
}

void check_halves(const Volume& half1, const std::string& name1, const Volume& half2, const std::string& name2) {
  if (half1.box != half2.box) {
    throw Error(fmt::format("the half maps differ in size: {} has a box of {}, and {} has {}", name1, half1.box, name2,
                            half2.box));
  }
  if (!same_size(half1.voxel_angstrom, half2.voxel_angstrom)) {
    throw Error(fmt::format("the half maps differ in voxel size: {} has {:.5g} Å, and {} has {:.5g} Å", name1,
                            half1.voxel_angstrom, name2, half2.voxel_angstrom));
  }
  for (const auto& [half, name] : {std::pair(&half1, &name1), std::pair(&half2, &name2)}) {
    const Statistics values = statistics(*half);
    if (!std::isfinite(values.mean)) throw Error(fmt::format("the half map {} holds NaN or infinity", *name));
    if (values.minimum == values.maximum) throw Error(fmt::format("the half map {} is empty: it is flat", *name));
  }
  if (std::ranges::equal(half1.voxels, half2.voxels)) {
    throw Error(fmt::format("{} and {} are the same half map: give the two halves of a refinement", name1, name2));
  }
}

}  // namespace recfourier::analysis
