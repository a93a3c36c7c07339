#include "plugin/pipeline/maps/volumes_of_sums.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "plugin/pipeline/maps/reslog.hpp"

namespace recfourier {
namespace {

/// Every map of a run passes through here.
FinishedMap make_map(const engine::ClassSums& sums, FinishRequest request, const MapForm& form, Observer& observer,
                     const Finish& finish = {}) {
  request.poll = [&] { observer.poll(); };
  FinishedMap finished = finish ? finish(request) : sums.backend.finish(request);
  finished.volume = form.apply(std::move(finished.volume));
  return finished;
}

}  // namespace

Reconstruction make_half_maps(const engine::ClassSums& sums, const MapForm& form, Observer& observer) {
  Reconstruction maps;
  maps.class_number = sums.class_number;
  maps.images = sums.particles[0] + sums.particles[1];
  if (sums.sums.size() < 2) return maps;
  if (sums.particles[0] == 0 || sums.particles[1] == 0) {
    observer.warning(fmt::format(
        "class {} is too small to halve, with none of its particles in half {}: it gets its full map alone, unfiltered",
        sums.class_number, sums.particles[0] == 0 ? 1 : 2));
    return maps;
  }
  maps.half_images = sums.particles;
  maps.copies = form.copies();
  maps.independent_halves = sums.independent_halves;
  for (std::size_t half = 0; half < 2; ++half) {
    FinishRequest request{.sums = {}};
    for (std::size_t pair = half; pair < sums.sums.size(); pair += 2) request.sums.push_back(sums.sums[pair]);
    maps.last_shell = std::min(maps.last_shell, form.last_shell(sums.backend, request.sums));
    FinishedMap finished = make_map(sums, std::move(request), form, observer);
    maps.halves.push_back(std::move(finished.volume));
    maps.half_convergence.at(half) = finished.convergence;
  }
  return maps;
}

Reconstruction VolumesOfSums::halves() {
  Reconstruction maps = make_half_maps(sums_, form_, observer_);
  if (see_halves_) see_halves_(maps);
  if (!options_.half_maps || maps.halves.empty()) return maps;
  if (!form_.moves_faces()) {
    maps.faces = faces_for(maps.halves[0], maps.halves[1], thread_count(options_), maps.last_shell);
  } else if (faces_cut_density(maps.halves[0], maps.halves[1], thread_count(options_))) {
    maps.faces = Faces::faded;
  }
  return maps;
}

void VolumesOfSums::extend_validation(Reconstruction& maps) {
  if (options_.reslog) add_reslog(maps, sums_, form_, options_, observer_);
}

void VolumesOfSums::add_full_map(Reconstruction& maps, const std::vector<double>& regularizing_fsc) {
  FinishRequest request{.sums = sums_.sums, .regularizing_fsc = form_.given_filter(), .keep_sums = false};
  if (!regularizing_fsc.empty()) request.regularizing_fsc = form_.on_plan_shells(regularizing_fsc);
  FinishedMap finished = make_map(sums_, std::move(request), form_, observer_, finish_);
  maps.map = std::move(finished.volume);
  maps.convergence = finished.convergence;
}

}  // namespace recfourier
