#include "plugin/pipeline/maps/volumes_of_sums.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <complex>
#include <utility>

#include "plugin/pipeline/maps/reslog.hpp"
#include "recfourier/analysis/symmetry_check.hpp"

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

/// How far out on the grid these sums hold samples. That is short of the plan's radius if their images all have coarse
/// pixels. Every central section meets the plane kz = 0 along a whole diameter, so that plane tells.
double filled_radius_voxels(const Plan& plan, Finisher& backend, std::span<const int> sums) {
  const Grid grid = plan.grid();
  std::vector<std::complex<float>> num(grid.plane_voxels());
  std::vector<float> den(num.size());
  int farthest_sq = 0;
  for (const int sum : sums) {
    backend.read_planes(sum, {grid.centre(), 1}, num, den);
    for (int i = 0; i < std::ssize(den); ++i) {
      const int kx = i % grid.row_length();
      const int ky = i / grid.row_length() - grid.centre();
      if (den[i] > 0) farthest_sq = std::max(farthest_sq, kx * kx + ky * ky);
    }
  }
  // A sample reaches as far as the blob does, but the last voxel need not lie at the very rim.
  const double farthest = std::sqrt(farthest_sq);
  if (farthest + 1 >= plan.radius_voxels()) return plan.radius_voxels();
  return farthest + 0.5 - (plan.settings().fast ? 0 : plan.settings().blob.value_or(BlobShape{}).radius_voxels);
}

/// The last shell of the form's maps within that radius, or kEveryShell.
int last_shell_within(double radius_voxels, const MapForm& form) {
  const int shell = static_cast<int>(radius_voxels * form.box() / form.plan().grid().size + 1e-6);
  return shell < form.box() / 2 ? std::max(shell, 1) : kEveryShell;
}

}  // namespace

void judge_symmetry(const Plan& plan, const engine::ClassSums& sums, const Options& options, RunLog& log) {
  const std::optional<SymmetryCheck> check = check_symmetry(plan, sums.backend, sums.sums, thread_count(options));
  if (!check) return;
  const std::string of_class =
      options.class_number == kAllClasses ? fmt::format(" of class {}", sums.class_number) : "";
  log.tell({{"Agreement",
             fmt::format("{:.2f} ± {:.2f} between the particles{} and their symmetry (1 is perfect, noise gives 0)",
                         check->score, check->standard_error, of_class)}});
  if (check->doubt.empty()) return;
  log.warning(fmt::format("the particles{} do not have the symmetry {}; {}", of_class,
                          options.symmetry.empty() ? "of the sums" : "of --sym " + options.symmetry, check->doubt));
}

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
  maps.independent_halves = sums.independent_halves;
  for (std::size_t half = 0; half < 2; ++half) {
    FinishRequest request{.sums = {}};
    for (std::size_t pair = half; pair < sums.sums.size(); pair += 2) request.sums.push_back(sums.sums[pair]);
    const double radius_voxels = filled_radius_voxels(form.plan(), sums.backend, request.sums);
    maps.last_shell = std::min(maps.last_shell, last_shell_within(radius_voxels, form));
    FinishedMap finished = make_map(sums, std::move(request), form, observer);
    maps.halves.push_back(std::move(finished.volume));
    maps.half_convergence.at(half) = finished.convergence;
  }
  return maps;
}

Reconstruction VolumesOfSums::halves() {
  Reconstruction maps = make_half_maps(sums_, form_, observer_);
  if (!options_.half_maps || maps.halves.empty()) return maps;
  if (!form_.moves_faces()) {
    maps.faces = faces_for(maps.halves[0], maps.halves[1], thread_count(options_), maps.last_shell);
  } else if (faces_cut_density(maps.halves[0], maps.halves[1])) {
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
