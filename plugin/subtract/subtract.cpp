// options → table → selection → trial → half maps → scales → images → files

#include "recfourier/plugin/subtract.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <iterator>
#include <utility>

#include "plugin/audit/fitting.hpp"
#include "plugin/pipeline/input/job_symmetry.hpp"
#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "plugin/pipeline/trial/trial.hpp"
#include "plugin/project/command_steps.hpp"
#include "plugin/subtract/given_halves.hpp"
#include "plugin/subtract/new_table.hpp"
#include "plugin/subtract/subtract_options.hpp"
#include "plugin/subtract/subtracted_files.hpp"
#include "plugin/subtract/subtracted_images.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;
using metadata::TableCopy;

/// Those of a reconstruction of the half maps in the table's frame.
Options for_half_maps(const SubtractOptions& given) {
  Options options = normalized(given);
  options.half_maps = true;
  options.recenter_angstrom.reset();
  options.crop = 0;
  options.voxel_size_angstrom.reset();
  if (!given.halves.empty()) {
    options.given_halves = given.halves;
    options.symmetry = Options{}.symmetry;
    options.helix.reset();
  }
  return options;
}

ProjectionSet read_particles(const SubtractOptions& options, const Options& for_maps) {
  metadata::ReadOptions reading = read_options(for_maps);
  reading.need_pixel_size = true;
  reading.need_micrographs = true;
  ProjectionSet set = metadata::read_projection_set(options.input, reading);
  if (tilt_image_bytes(set) > 0) {
    throw Error(Subject::table, fmt::format("the particles of {} have no 2-D stacks to subtract from: extract them "
                                            "first, as relion_tomo_subtomo --stack2d or Warp does",
                                            set.table));
  }
  if (set.tilts.series > 0 && options.stack_count > 0) {
    throw UsageError("each particle of a tomography project gets a stack of its own, so it takes no --output_stacks");
  }
  const double stated_angstrom = set.stated_pixel_angstrom;
  if (set.format == &metadata::kRelionFormat && stated_angstrom > 0 &&
      std::abs(options.sampling_angstrom.value_or(stated_angstrom) / stated_angstrom - 1) > 1e-4) {
    throw UsageError(
        fmt::format("--sampling contradicts the {:g} Å that {} states and the new table would keep: "
                    "correct the table",
                    stated_angstrom, set.table));
  }
  return set;
}

void check_sizes(const SubtractOptions& options, const ProjectionSet& set, const Plan& plan) {
  check_map_size(size_of_map(Region::mask_name(options), options), set, plan);
  for (const std::string& half : options.halves) check_map_size(size_of_map(half, options), set, plan);
}

void check_classes_have_halves(const Selection& selection, const ProjectionSet& set) {
  const auto empty = std::ranges::find(selection.counts, 0);
  if (empty == selection.counts.end()) return;
  const int number = selection.layout.classes.at((empty - selection.counts.begin()) / 2);
  throw Error(Subject::table, fmt::format("class {0} of {1} has particles in only one half, so it has no half maps: "
                                          "leave it out with --select 'rlnClassNumber!={0}'",
                                          number, set.table));
}

std::optional<metadata::Recentring> recentring_on(const Region& region, const TableSource& source,
                                                  const TableCopy& table) {
  Options options = source.options();
  options.recenter_angstrom = region.centre_angstrom();
  if (!table.has_column("rlnDefocusU") || source.set().ctf == CtfMode::none) options.ctf = CtfMode::none;
  return recentring(options);
}

void tell_job(const SubtractOptions& options, const TableSource& source, const TableCopy& table, const Region& region,
              const engine::Placement& placement, RunLog& log) {
  log.tell(source.facts());
  log.tell({{"Subtracts", region.description()},
            {"From", options.halves.empty() ? "half maps that are made here"
                                            : fmt::format("{} and {}", options.halves[0], options.halves[1])},
            {"Backend", placement.description}});
  announce_plan(source.options(), source.plan(), placement, log);
  source.remark(log);
  region.remark(log);
  for (const std::string& line : table.notices()) log.notice(line);
  if (!options.halves.empty() && (options.symmetry != source.options().symmetry || options.helix)) {
    log.notice("--sym and --helix have no effect with --halves, which are taken as they are");
  }
  if (table.has_column("rlnImageOriginalName") && !is_subtracted(table)) {
    log.notice("rlnImageOriginalName is another program's, and is replaced: --revert will give this table's images");
  }
}

/// The work on the images, once the table has passed. The arguments must outlive it.
class Subtraction {
 public:
  Subtraction(const SubtractOptions& options, const TableSource& source, const Region& region,
              engine::Placement placement, RunLog& log)
      : options_(options), source_(source), region_(region), log_(log), placement_(std::move(placement)) {
    const ProjectorOptions own = projector_options();
    projecting_ = find_room(source.plan(), own, source.options(), placement_, log);
  }

  /// Gets the half maps, and returns each particle's scale by its id.
  const std::vector<float>& find_scales() {
    options_.halves.empty() ? make_halves() : read_halves();
    for (std::size_t position = 0; position < references_.size(); ++position) {
      if (references_[position]) continue;
      const int number = source_.classes().at(position);
      log_.warning(fmt::format("the half maps{} share no signal, so every particle has the scale 1",
                               number == 0 ? "" : fmt::format(" of class {}", number)));
    }
    const Fits fits = fit_particles(source_, std::exchange(references_, {}), projecting_, log_, alone_);
    take_scales(fits);
    log_.lap("fit_scales");
    return scales_;
  }

  void write_images(const Geometry& geometry, StackFiles& files) {
    const std::vector<Particle>& all = source_.selection().particles;
    const SubtractionPass pass{source_.set(), source_.plan(), geometry, scales_, grey_scale_, files};
    const PlacedProjector placed = make_placed();
    std::size_t done = 0;
    for (std::size_t position = 0; position < by_class_.size(); ++position) {
      for (const int half : {0, 1}) {
        placed.projector->set_map(half, region_.removed_part(std::exchange(by_class_[position].at(half), {})).voxels);
      }
      std::vector<Particle> particles;
      std::ranges::copy_if(all, std::back_inserter(particles),
                           [&](const Particle& p) { return p.sum / 2 == position; });
      for (Particle& particle : particles) particle.sum %= 2;
      log_.lap("transform_maps");
      pass.run(particles, placed, [&](std::size_t count) {
        log_.progress(done += count, all.size());
        log_.poll();
      });
      log_.lap("subtract");
    }
  }

 private:
  ProjectorOptions projector_options() const {
    return {.threads = placement_.threads,
            .map_count = 2,
            .compared_images = options_.halves.empty() ? 0 : kComparedImages};
  }
  /// The steps take turns with the memory.
  PlacedProjector make_placed() const {
    return {make_projector(source_.plan(), projector_options(), projecting_), projecting_};
  }

  void make_halves() {
    by_class_.resize(source_.classes().size());
    references_.resize(by_class_.size());
    make_own_halves(source_, placement_, log_, alone_, [&](std::size_t position, Reconstruction maps) {
      references_.at(position) = reference_of(maps, placement_.threads);
      by_class_.at(position) = {std::move(maps.halves[0]), std::move(maps.halves[1])};
    });
    log_.lap("half_maps");
  }

  void read_halves() {
    HalfMaps& halves = by_class_.emplace_back();
    for (const int half : {0, 1}) {
      halves.at(half) = read_finite_map(options_.halves[half], placement_.threads);
      halves.at(half).voxel_angstrom = source_.plan().voxel_angstrom();
    }
    log_.lap("read_halves");
    sample_ = check_given_halves(halves, options_.halves, region_, source_, *make_placed().projector, log_);
    log_.poll();
    log_.lap("check_halves");
    references_.push_back(analysis::make_reference(halves[0], halves[1], placement_.threads));
  }

  /// A half map is the plain mean of its particles, so their scales have the mean 1.
  void take_scales(const Fits& fits) {
    const std::vector<Particle>& particles = source_.selection().particles;
    std::vector<double> totals(2 * by_class_.size());
    std::vector<double> counts(totals.size());
    for (const Particle& particle : particles) {
      totals[particle.sum] += fits.by_id[particle.id].shrunk_scale;
      ++counts[particle.sum];
    }
    scales_.resize(source_.set().rows.size());
    double scatter = 0;
    for (const Particle& particle : particles) {
      const double mean = totals[particle.sum] / counts[particle.sum];
      scales_[particle.id] = mean > 0 ? static_cast<float>(fits.by_id[particle.id].shrunk_scale / mean) : 1;
      scatter += std::pow(scales_[particle.id] - 1, 2);
    }
    std::string text = fmt::format("1 ± {:.2f}", std::sqrt(scatter / static_cast<double>(particles.size())));
    if (sample_) {
      grey_scale_ = sample_->grey_scale(scales_);
      text += fmt::format(", times {:.4g} for the half maps' grey scale", grey_scale_);
    }
    log_.tell({{"Scales", text}});
  }

  const SubtractOptions& options_;
  const TableSource& source_;
  const Region& region_;
  RunLog& log_;
  engine::Ranks alone_;
  engine::Placement placement_;
  engine::Placement projecting_;
  std::vector<HalfMaps> by_class_;
  std::vector<std::optional<analysis::Reference>> references_;
  std::optional<SampleFit> sample_;
  std::vector<float> scales_;
  double grey_scale_ = 1;
};

std::vector<std::string> subtract_from_images(const SubtractOptions& options, RunLog& log) {
  Options for_maps = for_half_maps(options);
  engine::Ranks alone;
  std::future<engine::Placement> starting = start_backend(for_maps, alone);

  ProjectionSet set = read_particles(options, for_maps);
  if (options.halves.empty()) take_symmetry_of_jobs(for_maps, set);
  log.lap("read_table");
  Plan plan = make_plan(set, for_maps, alone);
  check_sizes(options, set, plan);
  const Region region = Error::about(Subject::input_file, [&] { return Region(options, plan.voxel_angstrom()); });
  log.lap("read_mask");
  Selection selection = select_particles(set, for_maps);
  check_classes_have_halves(selection, set);
  const Findings findings = run_trial(set, selection, for_maps, plan, log, alone);
  log.lap("trial");
  const TableSource source(for_maps, std::move(set), std::move(selection), std::move(plan));
  const TableCopy table(source.set(), metadata::TableLayout::relion);
  const Geometry geometry(source.set(), recentring_on(region, source, table), options.crop);
  SubtractedFiles files =
      Error::about(Subject::output_file, [&] { return SubtractedFiles(options, source, table, geometry, region); });
  log.lap("plan");

  const engine::Placement placement = Error::about(Subject::device, [&] { return starting.get(); });
  log.lap("wait_for_device");
  tell_job(options, source, table, region, placement, log);
  log.tell(findings.facts);
  findings.tell(for_maps.allowed, log);
  Subtraction subtraction(options, source, region, placement, log);
  log.poll();
  try {
    files.write_table(subtraction.find_scales());
    log.lap("write_table");
    subtraction.write_images(geometry, files.stacks());
  } catch (const BadImage& bad) {
    throw Error(Subject::images, fmt::format("{} holds NaN or infinity", source.image_name(bad.particle_id())));
  }
  files.stacks().remark(log);
  log.poll();
  return files.commit();
}

std::vector<std::string> revert(const SubtractOptions& options, RunLog& log) {
  // Only text changes, so no value is judged, and the subtracted images may be gone.
  metadata::ReadOptions reading = read_options(normalized(options));
  reading.allowed.add("all");
  reading.ctf = CtfMode::none;
  reading.may_read_pixels = false;
  reading.stand_in = {options.input.front(), limits::kMaxBox};
  const ProjectionSet set = metadata::read_projection_set(options.input, reading);
  const TableCopy table(set, metadata::TableLayout::relion);
  log.tell({table_facts(set).front()});
  for (const std::string& line : set.warnings) log.warning(line);
  std::vector<io::StagedFile> files =
      Error::about(Subject::output_file, [&] { return stage_tables(options.prefix, table, set.input_files); });
  log.tell({{"Reverted", counted(write_reverted_table(files.front(), table, set), "row")}});
  log.poll();
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), &io::StagedFile::path);
  Error::about(Subject::output_file, [&] { io::commit_all(files); });
  return names;
}

}  // namespace

std::vector<std::string> subtract(const SubtractOptions& options, Observer& observer) {
  check_subtract_options(options);
  RunLog log(observer, options.strict);
  std::vector<std::string> names = options.revert ? revert(options, log) : subtract_from_images(options, log);
  log.lap("commit");
  Result times;
  log.copy_to(times);
  tell_files(names, times.timings, total_seconds(times.timings), options.verbosity, log);
  return names;
}

std::vector<std::string> subtract(const SubtractOptions& options) {
  Observer silent;
  return subtract(options, silent);
}

}  // namespace recfourier
