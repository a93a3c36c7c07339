#include "recfourier/plugin/project.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "plugin/project/command_steps.hpp"
#include "plugin/project/placed_projector.hpp"
#include "plugin/project/project_options.hpp"
#include "plugin/project/projected_files.hpp"
#include "recfourier/gpu/gpu_projector.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier {
namespace {

metadata::ProjectionSet read_poses(const Options& options, const metadata::StandIn& map) {
  metadata::ReadOptions reading = read_options(options);
  reading.may_read_pixels = false;
  reading.stand_in = map;
  return metadata::read_projection_set(options.input, reading);
}

void tell_job(const ProjectOptions& options, const metadata::ProjectionSet& set, const Plan& plan, RunLog& log) {
  const Settings& settings = plan.settings();
  std::string ctf = settings.ctf == CtfMode::none ? "not applied" : "applied";
  if (settings.phase_flipped) ctf += ", without its sign";
  if (settings.ewald != Ewald::off) {
    ctf += fmt::format(", {} Ewald curvature", settings.ewald == Ewald::positive ? "positive" : "negative");
  }
  log.tell({table_facts(set).front(),
            {"Map", fmt::format("{}, box {}, {:g} Å a voxel", options.map, plan.map_box(), plan.voxel_angstrom())},
            {"Images", fmt::format("{} in {}, {}{}", set.particles.size(), counted(set.optics.size(), "optics group"),
                                   options.float16 ? "float16" : "float32",
                                   options.noise_sigma > 0 ? fmt::format(", noise of {:g}", options.noise_sigma) : "")},
            {"CTF", ctf}});
  for (const std::string& line : set.notices) log.notice(line);
  for (const std::string& line : set.warnings) log.warning(line);
  // There are no images that could clear these.
  for (const metadata::Suspicion& suspicion : set.suspicions) {
    if (suspicion.stops_if_open) {
      options.allowed.raise(suspicion.objection, log);
    } else {
      log.notice(suspicion.objection.text);
    }
  }
  if (set.tilts.series > 0) {
    log.warning(fmt::format(
        "{}.star lists each tilt as a particle, so a map that is made from it is not corrected for the dose weights",
        options.prefix));
  }
}

void write_images(const PlacedProjector& placed, const Plan& plan, std::size_t total, ProjectedFiles& files,
                  Observer& observer) {
  std::size_t done = 0;
  for (const std::span<const Particle> particles : files.stacks()) {
    const std::size_t step = images_per_step(placed.placement, plan.frame_of(particles.front().optics).box_px);
    for (std::size_t first = 0; first < particles.size(); first += step) {
      observer.poll();
      const std::size_t count = std::min(step, particles.size() - first);
      placed.projector->project(particles.subspan(first, count), [&](std::size_t skipped, std::span<float> images) {
        files.write(particles.subspan(first + skipped), images);
      });
      observer.progress(done += count, total);
    }
  }
}

}  // namespace

std::vector<std::string> project(const ProjectOptions& given, Observer& observer) {
  Stopwatch stopwatch;
  check_project_options(given);
  ProjectOptions options = given;
  static_cast<Options&>(options) = normalized(given);
  RunLog log(observer, options.strict);
  engine::Ranks alone;
  std::future<engine::Placement> starting = start_backend(options, alone);

  const metadata::StandIn stand_in = size_of_map(options.map, options);
  const metadata::ProjectionSet set = read_poses(options, stand_in);
  const Plan plan = make_plan(set, options, alone);
  check_map_size(stand_in, set, plan);
  tell_job(options, set, plan, log);
  log.poll();
  std::vector<std::string> inputs = set.input_files;
  inputs.push_back(io::path_of_map(options.map));
  ProjectedFiles files = Error::about(Subject::output_file, [&] { return ProjectedFiles(options, set, plan, inputs); });
  stopwatch.lap("tables");

  Volume map = read_finite_map(options.map, thread_count(options));
  stopwatch.lap("read_map");
  const engine::Placement placement = Error::about(Subject::device, [&] { return starting.get(); });
  announce_plan(options, plan, placement, log);
  const PlacedProjector placed = place_projector(plan, options, placement, log);
  log.tell({{"Backend", placed.placement.description}});
  stopwatch.lap("wait_for_device");
  placed.projector->set_map(0, map.voxels);
  stopwatch.lap("transform_map");
  if (options.cross_check) {
    cross_check_projector(placed, plan, map, set.particles, log);
    stopwatch.lap("cross_check");
  }
  map = {};

  write_images(placed, plan, set.particles.size(), files, log);
  stopwatch.lap("project");
  files.remark(log);
  log.poll();
  std::vector<std::string> names = files.commit();
  stopwatch.lap("commit");
  std::vector<StageTime> stages = stopwatch.stages();
  const double seconds = total_seconds(stages);
  if (const auto* on_gpu = dynamic_cast<const gpu::GpuProjector*>(placed.projector.get())) {
    stages.push_back({"gpu_slices", on_gpu->slice_seconds()});
  }
  tell_files(names, stages, seconds, options.verbosity, log);
  return names;
}

std::vector<std::string> project(const ProjectOptions& options) {
  Observer silent;
  return project(options, silent);
}

}  // namespace recfourier
