#include "recfourier/analysis/validation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "analysis/anisotropy.hpp"
#include "analysis/curves.hpp"
#include "analysis/local/filter.hpp"
#include "analysis/local/resolution.hpp"
#include "analysis/mask.hpp"
#include "analysis/sharpen.hpp"
#include "analysis/spectrum.hpp"
#include "analysis/verdicts.hpp"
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
    shells = shell_cross_power(first, second, threads);
  }

  /// Makes them those of the halves, unless they still are.
  void load(Faces faces) {
    if (std::exchange(loaded_, faces) == faces) return;
    transform.forward(*half1_, first, faces);
    transform.forward(*half2_, second, faces);
  }

  /// It follows the density up to the faces.
  Volume make_mask(std::span<const double> unmasked, bool helix) {
    load(Faces::kept);
    return automatic_mask(transform, first, second, unmasked, half1_->voxel_angstrom, helix);
  }

  /// Adds the other curves to the unmasked one, and leaves the spectra of the masked halves.
  void apply(const Volume& volume, FscCurves& curves) {
    const BoundedMask mask(volume, transform.threads());
    const int first_shell = last_shell_above(curves.unmasked, kRandomizeBelowFsc) + 1;
    const int last_shell = curves.shells.last;
    if (first_shell <= std::min(last_shell, volume.box / 2)) {
      curves.randomized = randomized_fsc(mask, first_shell, last_shell);
      curves.randomized_from_shell = first_shell;
    }
    loaded_.reset();
    transform.forward(*half1_, mask, first, faces_);
    transform.forward(*half2_, mask, second, faces_);
    shells = shell_cross_power(first, second, transform.threads());
    curves.masked = fsc_of(shells, last_shell);
    std::vector<double> corrected =
        curves.randomized.empty() ? curves.masked : correct_for_mask(curves.masked, curves.randomized, first_shell);
    curves.uses_mask = last_shell_above(corrected, kHalfMapThreshold, curves.shells) >= curves.resolved_shell();
    if (curves.uses_mask) curves.corrected = std::move(corrected);
  }

  /// Makes the first that of the halves' mean.
  void load_mean() {
    loaded_.reset();
    const auto mean_row = [&](int y, int z, float* row) {
      const float* one = row_of(*half1_, y, z);
      std::transform(one, one + half1_->box, row_of(*half2_, y, z), row, [](float a, float b) { return (a + b) / 2; });
    };
    transform.forward(mean_row, first, Extent::shells);
  }

  Transform transform;
  Spectrum first;
  Spectrum second;
  std::vector<CrossPower> shells;  ///< Of the halves, and after apply() of the masked ones.

 private:
  /// Small shells make a noisy curve, so a small box takes the mean of several draws, which costs it little.
  std::vector<double> randomized_fsc(const BoundedMask& mask, int first_shell, int last_shell) {
    const int box = half1_->box;
    const int draws = static_cast<int>(std::clamp(std::pow(160.0 / box, 3), 1.0, 8.0));
    std::vector<double> mean(box / 2 + 1);
    for (int draw = 0; draw < draws; ++draw) {
      load(Faces::kept);  // The fading is a part of the mask, so it comes after the random phases.
      loaded_.reset();
      transform.multiply(first, random_phases(box, first_shell, 2 * draw), mask, faces_);
      transform.multiply(second, random_phases(box, first_shell, 2 * draw + 1), mask, faces_);
      const std::vector<double> fsc = fsc_of(shell_cross_power(first, second, transform.threads()), last_shell);
      std::ranges::transform(mean, fsc, mean.begin(), std::plus{});
    }
    for (double& value : mean) value /= draws;
    return mean;
  }

  const Volume* half1_;
  const Volume* half2_;
  Faces faces_;
  std::optional<Faces> loaded_;
};

Volume copy_of(const Volume& mask, double voxel_angstrom, int threads) {
  Volume copy(mask.box, voxel_angstrom);
  parallel_for(mask.box, threads,
               [&](int z, int /*worker*/) { std::copy_n(row_of(mask, 0, z), mask.box * mask.box, &copy.at(0, 0, z)); });
  return copy;
}

void add_local_resolution(const LocalFscs& local, const ValidationSettings& settings, Validation& result) {
  Findings& findings = result.findings;
  if (local.windows.empty()) {
    findings.warnings.push_back(
        fmt::format("no local resolution: no window fits a box of {:g} Å at a spacing of {:g} Å. Give "
                    "--local_resolution a smaller one",
                    findings.box * findings.voxel_angstrom, settings.local_spacing_angstrom.value()));
    return;
  }
  result.local_resolution = local_resolution(local, findings.voxel_angstrom, settings.threads);
  findings.local_resolution = local_spread(result.local_resolution, result.mask);
}

/// Each spectrum is freed before the next map is made.
void add_maps(HalfSpectra& spectra, const std::optional<LocalFscs>& local, const ValidationSettings& settings,
              Validation& result) {
  const int box = result.findings.box;
  const double voxel_angstrom = result.findings.voxel_angstrom;
  spectra.load_mean();
  Spectrum& mean = spectra.first;
  Sharpening sharpening = plan_sharpening(mean, settings, result.findings);
  if (local && !local->windows.empty()) {
    result.locally_filtered = Volume(box, voxel_angstrom);
    filter_locally(spectra.transform, mean, spectra.second, sharpening.unweighted, *local, settings.poll,
                   result.locally_filtered);
  }
  spectra.second = Spectrum(0);
  result.sharpened = spectra.transform.inverse(radial_band(mean, std::move(sharpening.global)), mean, voxel_angstrom);
  mean = Spectrum(0);
  if (local) add_local_resolution(*local, settings, result);
}

/// Everything that the halves alone give. Returns the conical FSCs if the halves share a signal.
std::optional<ConicalFsc> add_figures(const Volume& half1, const Volume& half2, const ValidationSettings& settings,
                                      Validation& result) {
  Findings& findings = result.findings;
  FscCurves& fsc = findings.fsc;
  const auto curve = [&](std::vector<double> values) {
    return FscCurve{half1.box, half1.voxel_angstrom, std::move(values), fsc.shells.last, settings.copies};
  };

  HalfSpectra spectra(half1, half2, settings.threads, settings.faces);
  const std::vector<CrossPower> raw = spectra.shells;
  Treatment treatment;
  fsc.shells.last = settings.last_shell;
  if (settings.foreign_halves) {
    const std::optional<int> filter = low_pass_shell(raw, half1.box);
    treatment.is_filtered = filter.has_value();
    fsc.shells.last = filter.value_or(fsc.shells.last);
    treatment.one_holds_the_other = one_holds_the_other(raw, std::min(fsc.shells.last, half1.box / 2));
  }
  fsc.corrected = fsc.unmasked = fsc_of(raw, fsc.shells.last);
  if (!settings.independent) {
    findings.notices.emplace_back("the halves are not independent, so there is no mask, B factor or sharpened map");
    return std::nullopt;
  }
  const std::optional<int> first_shell = first_shell_of_signal(curve(fsc.unmasked));
  if (!first_shell) {
    findings.warnings.emplace_back(
        "no resolution: the half maps agree no better than noise does, so there is no mask, B factor or sharpened map "
        "either. Check the poses, and that there are enough particles");
    return std::nullopt;
  }
  fsc.shells.first = *first_shell;
  settings.poll();

  std::optional<LocalFscs> local;
  if (settings.local_spacing_angstrom) {  // Now, while the spectra are those of the halves.
    spectra.load(Faces::kept);
    local = local_fscs({&half1, &half2}, {&spectra.first, &spectra.second}, spectra.transform, fsc, settings);
  }
  result.mask = settings.mask != nullptr ? copy_of(*settings.mask, half1.voxel_angstrom, settings.threads)
                                         : spectra.make_mask(fsc.unmasked, settings.helix);
  settings.poll();
  MaskShares shares;
  if (result.mask.box > 0) {
    shares = mask_shares(result.mask, settings.threads);
    spectra.apply(result.mask, fsc);
  } else {
    spectra.load(settings.faces);
  }
  if (settings.foreign_halves) {
    treatment.flat = flat_shares(half1, half2, result.mask);
    if (!judge_treatment(findings, treatment, settings.allowed)) {
      fsc = {.unmasked = fsc.unmasked, .corrected = fsc.unmasked, .shells = fsc.shells};
      result.mask = {};
      return std::nullopt;
    }
  }
  if (result.mask.box > 0) {
    findings.mask_share = shares.above_half;
    judge_mask(findings, shares, settings.mask == nullptr);
  } else {
    findings.notices.emplace_back(
        "no automatic mask: no density stands out of the noise at 15 Å, so the resolution and the sharpened map come "
        "from the unmasked FSC, and there is no postprocess.star. --mask gives one by hand");
  }
  findings.unmasked_resolution = resolution_at(curve(fsc.unmasked), kHalfMapThreshold, *first_shell);
  findings.resolution = resolution_at(curve(fsc.corrected), kHalfMapThreshold, *first_shell);
  // <w²>² / <w⁴> of a Hann window, along three axes.
  const double independent = shares.independent * (settings.faces == Faces::faded ? std::pow(18.0 / 35, 3) : 1);
  if (auto dip = describe_dip(curve(fsc.corrected), *first_shell, fsc.uses_mask ? independent : 1)) {
    findings.notices.push_back("the FSC " + *dip);
  } else if (dip = describe_dip(curve(fsc.unmasked), *first_shell); dip) {
    findings.notices.push_back("the unmasked FSC " + *dip);
  }
  settings.poll();

  const auto shells = std::span(spectra.shells).first(std::min(fsc.shells.last, half1.box / 2) + 1);
  ConicalFsc conical = conical_fsc(spectra.first, spectra.second, shells, independent, settings.threads);
  findings.cones = conical.cones;
  findings.cfar = conical.cfar;
  settings.poll();
  add_maps(spectra, local, settings, result);
  return conical;
}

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
  const std::optional<ConicalFsc> conical = add_figures(half1, half2, settings, result);
  std::optional<Sampling> sampling;
  if (!views.directions.empty()) {
    result.findings.scf = sampling.emplace(sampling_compensation(views, kScfRadius, settings.threads)).scf;
    if (const double radius = telling_radius(views); radius < kScfRadius) {
      sampling = sampling_compensation(views, radius, settings.threads);
    }
  }
  judge_directions(result.findings, conical, sampling, settings.helix, views.operators.size() > 1);
  return result;
}

std::size_t validation_bytes(int box, double voxel_angstrom, const ValidationSettings& settings) {
  const std::size_t map = sizeof(float) * box * box * box;
  // The cones' cells, the views' copies, histograms and sums by radius.
  const std::size_t tables = conical_fsc_bytes(box, settings.threads) + ((std::size_t{16} + settings.threads) << 20U) +
                             std::size_t{64} * box * box;
  const std::size_t spectra = 2 * Spectrum::bytes(box, box / 2) + Transform::bytes(box, settings.threads);
  const std::size_t masking = map + (settings.mask != nullptr ? 0 : automatic_mask_bytes(box, voxel_angstrom));
  // The windows take more than the mask and the locally filtered map do.
  const std::size_t local = settings.local_spacing_angstrom ? local_fscs_bytes(box, voxel_angstrom, settings) : 0;
  return tables + spectra + std::max(masking, local);
}

std::optional<Resolution> resolution_under(const Volume& mask, const Volume& half1, const Volume& half2, int threads,
                                           Faces faces, int last_shell, int copies) {
  HalfSpectra spectra(half1, half2, threads, faces);
  FscCurves fsc;
  fsc.corrected = fsc.unmasked = fsc_of(spectra.shells, last_shell);
  const std::optional<int> first =
      first_shell_of_signal({half1.box, half1.voxel_angstrom, fsc.unmasked, last_shell, copies});
  if (!first) return std::nullopt;
  fsc.shells = {*first, last_shell};
  if (mask.box == half1.box) spectra.apply(mask, fsc);
  return resolution_at({half1.box, half1.voxel_angstrom, fsc.corrected, last_shell}, kHalfMapThreshold, *first);
}

void add_reslog(Findings& findings, std::vector<ResLogPoint> points) {
  constexpr std::size_t kLeastPoints = 3;
  const int last_shell = std::min(findings.fsc.shells.last, findings.box / 2);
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

bool same_voxel(double a_angstrom, double b_angstrom) { return std::abs(a_angstrom / b_angstrom - 1) <= 1e-3; }

void check_mask(const Volume& mask, const std::string& name, int box, double voxel_angstrom) {
  if (mask.box != box) throw Error(fmt::format("the mask {} has a box of {}, and the map has {}", name, mask.box, box));
  if (!same_voxel(mask.voxel_angstrom, voxel_angstrom)) {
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

void check_half_sizes(const HalfSize& half1, const HalfSize& half2) {
  if (half1.box != half2.box) {
    throw Error(fmt::format("the half maps differ in size: {} has a box of {}, and {} has {}", half1.name, half1.box,
                            half2.name, half2.box));
  }
  if (!same_voxel(half1.voxel_angstrom, half2.voxel_angstrom)) {
    throw Error(fmt::format("the half maps differ in voxel size: {} has {:.5g} Å, and {} has {:.5g} Å", half1.name,
                            half1.voxel_angstrom, half2.name, half2.voxel_angstrom));
  }
}

void check_halves(const Volume& half1, const std::string& name1, const Volume& half2, const std::string& name2) {
  check_half_sizes({name1, half1.box, half1.voxel_angstrom}, {name2, half2.box, half2.voxel_angstrom});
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
