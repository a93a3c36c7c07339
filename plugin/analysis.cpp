#include "plugin/analysis.hpp"

#include <fmt/core.h>

#include <cmath>

#include "plugin/outputs.hpp"

namespace recfourier {

Analysis::Analysis(Reconstruction& maps, const Options& options) : maps_(maps), options_(options) {
  if (!options.half_maps) return;
  fsc_ = std::async(std::launch::async, [&halves = maps.halves, threads = options.threads] {
    return fourier_shell_correlation(halves.at(0), halves.at(1), threads);
  });
}

void Analysis::conclude(Journal& journal) {
  if (!fsc_.valid()) return;
  const FscCurve& curve = fsc_.get();
  const Resolution resolution = resolution_at(curve);
  maps_.fsc = curve.correlation;
  if (maps_.independent_halves && std::isfinite(resolution.angstrom)) maps_.resolution_angstrom = resolution.angstrom;
  const std::string of_class =
      options_.class_number == kAllClasses ? fmt::format(" of class {}", maps_.class_number) : "";
  journal.outcome(
      fmt::format("Resolution{} at FSC {}: {}", of_class, kHalfMapThreshold,
                  maps_.independent_halves ? to_string(resolution) : "none (the halves are not independent)"));
  journal.lap("fsc");
}

report::MapSection Analysis::report_section(const Input& input) const {
  report::MapSection section;
  if (maps_.class_number != 0) section.title = fmt::format("Class {}", maps_.class_number);
  section.file = map_names(options_, maps_.class_number).map.path;
  section.pictures = report::take_pictures(maps_.map, options_.threads);
  if (fsc_.valid() && maps_.independent_halves) section.fsc = fsc_.get();
  for (const EulerAngles& angles : input.views(maps_.class_number)) section.views.add(angles);
  return section;
}

}  // namespace recfourier
