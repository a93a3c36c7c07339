#include "plugin/analysis.hpp"

#include <fmt/core.h>

#include "plugin/outputs.hpp"
#include "plugin/validation.hpp"

namespace recfourier {
namespace {

std::optional<Resolution> resolution_of(const Reconstruction& maps, const FscCurve& unmasked) {
  if (maps.validation) return maps.validation->findings.resolution;
  return maps.independent_halves && shares_signal(unmasked) ? std::optional(resolution_at(unmasked)) : std::nullopt;
}

std::string describe(const std::optional<Resolution>& resolution, const Reconstruction& maps) {
  if (!maps.independent_halves) return "none (the halves are not independent)";
  if (!resolution) return "no resolution (the half maps share no signal)";
  if (!maps.validation || !maps.validation->findings.fsc.uses_mask) return to_string(*resolution) + " (unmasked)";
  return fmt::format("{} (masked and corrected; {} unmasked)", to_string(*resolution),
                     to_string(maps.validation->findings.unmasked_resolution.value()));
}

}  // namespace

Analysis::Analysis(Reconstruction& maps, const Options& options) : maps_(maps), options_(options) {
  if (!options.half_maps || maps.halves.empty()) return;
  fsc_ = std::async(std::launch::async, [&halves = maps.halves, validation = maps.validation, faces = maps.faces,
                                         threads = options.threads] {
    return validation ? validation->plain_fsc : fourier_shell_correlation(halves.at(0), halves.at(1), threads, faces);
  });
}

std::vector<double> Analysis::regularizing_fsc() const {
  return maps_.validation ? maps_.validation->findings.fsc.corrected : fsc_.get().correlation;
}

void Analysis::conclude(Journal& journal) {
  if (!fsc_.valid()) return;
  const std::optional<Resolution> resolution = resolution_of(maps_, fsc_.get());
  maps_.fsc = fsc_.get().correlation;
  if (resolution) maps_.resolution_angstrom = resolution->angstrom;
  if (maps_.faces == Faces::faded) {
    journal.notice(
        "the crop cuts through density, which would pass for resolution, so the FSC is of half maps that fade towards "
        "their faces. The files do not fade: another program needs a soft mask for them");
  }
  const int class_number = options_.class_number == kAllClasses ? maps_.class_number : 0;
  journal.outcome(fmt::format("Resolution{} at FSC {}: {}",
                              class_number == 0 ? "" : fmt::format(" of class {}", class_number), kHalfMapThreshold,
                              describe(resolution, maps_)));
  if (maps_.validation) tell_findings(maps_.validation->findings, class_number, journal);
  journal.lap("fsc");
}

report::MapSection Analysis::report_section(const Origin& input) const {
  report::MapSection section;
  if (maps_.class_number != 0) section.title = fmt::format("Class {}", maps_.class_number);
  section.file = map_names(options_, maps_.class_number).map.path;
  section.pictures = report::take_pictures(maps_.map, options_.threads);
  if (fsc_.valid() && maps_.independent_halves) section.fsc = fsc_.get();
  if (maps_.validation) section.validation = report::take_pictures(*maps_.validation);
  for (EulerAngles angles : input.views(maps_.class_number)) {
    if (options_.flip_hand) angles.rot_deg += 180;
    section.views.add(angles);
  }
  return section;
}

}  // namespace recfourier
