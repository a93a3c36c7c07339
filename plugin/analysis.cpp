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
  if (!options.half_maps) return;
  fsc_ =
      std::async(std::launch::async, [&halves = maps.halves, validation = maps.validation, threads = options.threads] {
        return validation ? validation->plain_fsc : fourier_shell_correlation(halves.at(0), halves.at(1), threads);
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
  for (const EulerAngles& angles : input.views(maps_.class_number)) section.views.add(angles);
  return section;
}

}  // namespace recfourier
