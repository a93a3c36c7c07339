#include "plugin/pipeline/maps/class_maps.hpp"

#include <fmt/core.h>

#include <future>

#include "recfourier/analysis/fsc.hpp"

namespace recfourier {
namespace {

/// The unmasked one. It is found in the background, while the full map is finished.
std::shared_future<FscCurve> start_fsc(const Reconstruction& maps, int threads) {
  return std::async(std::launch::async, [&halves = maps.halves, validation = maps.validation, faces = maps.faces,
                                         last_shell = maps.last_shell, copies = maps.copies, threads] {
    FscCurve curve = validation ? FscCurve{halves.at(0).box, halves.at(0).voxel_angstrom,
                                           validation->findings.fsc.unmasked, last_shell}
                                : fourier_shell_correlation(halves.at(0), halves.at(1), threads, faces, last_shell);
    curve.copies = copies;
    return curve;
  });
}

std::optional<Resolution> resolution_of(const Reconstruction& maps, const FscCurve& unmasked) {
  if (maps.validation) return maps.validation->findings.resolution;
  return maps.independent_halves && shares_signal(unmasked) ? std::optional(half_map_resolution(unmasked))
                                                            : std::nullopt;
}

/// What a validation would have said of this curve.
analysis::Findings remarks_on(const FscCurve& unmasked) {
  analysis::Findings findings;
  if (const std::optional<int> first_shell = first_shell_of_signal(unmasked); !first_shell) {
    findings.warnings.emplace_back(
        "no resolution: the half maps agree no better than noise does. Check the poses, and that there are enough "
        "particles");
  } else if (const auto dip = describe_dip(unmasked, *first_shell)) {
    findings.notices.push_back("the FSC " + *dip);
  }
  return findings;
}

std::string describe(const std::optional<Resolution>& resolution, const Reconstruction& maps,
                     const FscCurve& unmasked) {
  if (!maps.independent_halves) return "none (the halves are not independent)";
  if (!resolution && shares_signal(unmasked)) return "no resolution (these are not raw half maps)";
  if (!resolution) return "no resolution (the half maps share no signal)";
  if (!maps.validation || !maps.validation->findings.fsc.uses_mask) return to_string(*resolution) + " (unmasked)";
  return fmt::format("{} (masked and corrected; {} unmasked)", to_string(*resolution),
                     to_string(maps.validation->findings.unmasked_resolution.value()));
}

void add_and_tell_figures(Reconstruction& maps, const FscCurve& unmasked, const Options& options, bool knows_pixel_size,
                          Observer& observer) {
  const std::optional<Resolution> resolution = resolution_of(maps, unmasked);
  maps.fsc = unmasked.correlation;
  if (resolution && knows_pixel_size) maps.resolution_angstrom = resolution->angstrom;
  if (maps.faces == Faces::faded) {
    observer.notice(fmt::format(
        "the {} cuts through density, which would pass for resolution, so the FSC is of half maps that fade towards "
        "their faces. The files do not fade: another program needs a soft mask for them",
        options.crop > 0 ? "crop" : "box"));
  }
  const int class_number = options.class_number == kAllClasses ? maps.class_number : 0;
  observer.outcome(fmt::format("Resolution{} at FSC {}: {}",
                               class_number == 0 ? "" : fmt::format(" of class {}", class_number), kHalfMapThreshold,
                               resolution && !knows_pixel_size
                                   ? fmt::format("{:.2f} pixels (unmasked)", resolution->angstrom)
                                   : describe(resolution, maps, unmasked)));
  if (resolution && !knows_pixel_size) {
    observer.warning(
        "no resolution in angstroms, since no pixel size is stated and the files say 1 Å: give it with --sampling");
  }
  if (maps.validation) {
    tell_findings(maps.validation->findings, class_number, observer);
  } else if (maps.independent_halves) {
    tell_findings(remarks_on(unmasked), class_number, observer);
  }
}

}  // namespace

void make_class_maps(ClassVolumes& volumes, const std::optional<Validator>& validator, ResultCollector& collector,
                     RunLog& log) {
  const Options& options = collector.options();
  Reconstruction& maps = collector.add_halves(volumes.halves());
  const bool compares_halves = options.half_maps && !maps.halves.empty();
  if (validator && compares_halves) {
    if (maps.images > 0) log.lap("finish");
    validator->validate(maps, collector.source().views(maps.class_number), log);
    volumes.extend_validation(maps);
    log.lap("validate");
  }

  const auto fsc = compares_halves ? start_fsc(maps, options.threads) : std::shared_future<FscCurve>();
  std::vector<double> regularizing_fsc;
  if (options.regularize && compares_halves) {
    regularizing_fsc = maps.validation ? maps.validation->findings.fsc.corrected : fsc.get().correlation;
  }
  volumes.add_full_map(maps, regularizing_fsc);
  log.lap("finish");

  if (compares_halves) {
    add_and_tell_figures(maps, fsc.get(), options, collector.source().knows_pixel_size(), log);
    log.lap("fsc");
  }
  collector.add_full_map();
}

}  // namespace recfourier
