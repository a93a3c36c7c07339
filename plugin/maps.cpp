#include "plugin/maps.hpp"

#include <fmt/core.h>

#include <utility>

namespace recfourier {
namespace {

/// Every map of a run passes through here. `part` says which of the class's maps a notice is about.
Volume make_map(const engine::ClassSums& sums, FinishRequest request, std::string_view part, const Options& options,
                Observer& observer, const Finish& finish = {}) {
  request.poll = [&] { observer.poll(); };
  FinishedMap finished = finish ? finish(request) : sums.backend.finish(request);
  const std::string label = options.class_number == kAllClasses ? fmt::format("class {}: ", sums.class_number) : "";
  for (const std::string& line : finished.notices) observer.notice(fmt::format("{}{}{}", label, part, line));
  return std::move(finished.volume);
}

}  // namespace

Reconstruction make_half_maps(const engine::ClassSums& sums, const Options& options, Observer& observer) {
  Reconstruction maps;
  maps.class_number = sums.class_number;
  maps.images = sums.particles[0] + sums.particles[1];
  if (sums.sums.size() < 2) return maps;
  maps.half_images = sums.particles;
  maps.independent_halves = sums.independent_halves;
  for (std::size_t half = 0; half < 2; ++half) {
    maps.halves.push_back(
        make_map(sums, {.sums = {sums.sums[half]}}, fmt::format("half {}: ", half + 1), options, observer));
  }
  return maps;
}

Volume make_full_map(const engine::ClassSums& sums, const Analysis& analysis, const Options& options,
                     Observer& observer, const Finish& finish) {
  FinishRequest request{.sums = sums.sums, .keep_sums = false};
  if (options.regularize) request.regularizing_fsc = analysis.regularizing_fsc();
  return make_map(sums, std::move(request), "", options, observer, finish);
}

}  // namespace recfourier
