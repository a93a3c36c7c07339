// The validate command: it enters the pipeline at the half maps.

#include "plugin/pipeline/input/half_map_source.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <array>
#include <utility>

#include "plugin/pipeline/input/given_map.hpp"
#include "plugin/pipeline/maps/class_maps.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/engine/host_memory.hpp"
#include "recfourier/engine/memory_plan.hpp"

namespace recfourier {
namespace {

class HalfMapSource final : public MapSource {
 public:
  explicit HalfMapSource(const Options& options) : files_(with_finishing_inputs({}, options)) {}
  std::vector<std::string> files() const override { return files_; }

 private:
  std::vector<std::string> files_;
};

Options checked_options(const Request& request) {
  Options options = request.options;
  if (options.given_halves.size() != 2) throw UsageError("validate needs two half maps, before its options");
  if (options.reslog) throw UsageError("--reslog needs the particles, which half maps do not hold");
  options.validate = true;
  options = checked_and_normalized(options);
  if (options.voxel_size_angstrom) {
    if (options.sampling_angstrom) throw UsageError("for half maps --voxel_size is --sampling, so give only one");
    options.sampling_angstrom = std::exchange(options.voxel_size_angstrom, {});
  }
  options.recenter_angstrom.reset();
  options.input = options.given_halves;
  options.class_number = 0;
  options.regularize = false;
  options.refine_steps = 0;
  options.backend = BackendChoice::cpu;
  options.threads = validation_threads(options);
  options.save_sums.clear();
  options.checkpoint.clear();
  if (request.write_files) {
    map_names(options, 0);
  } else {
    options.report.clear();
    options.timings.clear();
  }
  return options;
}

void check_memory(const Options& options, double voxel_angstrom) {
  const std::size_t map_bytes = sizeof(float) * options.box * options.box * options.box;
  // The mean is made after the validation has freed more than it takes.
  const std::size_t needed = 2 * map_bytes + validation_bytes(options, options.box, voxel_angstrom, false);
  const std::size_t free = engine::available_host_bytes();
  const bool capped = options.max_memory_bytes > 0 && options.max_memory_bytes < free;
  if (const std::size_t available = capped ? options.max_memory_bytes : free; needed > available) {
    throw Error(fmt::format("not enough host memory: half maps of box {} need {} bytes ({}), and {} are available ({})",
                            options.box, needed, engine::format_bytes(needed), engine::format_bytes(available),
                            capped ? "--max_memory" : "what is free"));
  }
}

double stated_voxel_angstrom(const io::MapHeader& half) { return half.voxel_angstrom > 0 ? half.voxel_angstrom : 1; }

/// The resolution, the mask and the sharpening all depend on it.
void judge_voxel_size(const io::MapHeader& half, const Options& options, Observer& observer) {
  if (options.sampling_angstrom || stated_voxel_angstrom(half) != 1) return;
  // Xmipp and EMAN2 write 1 where they know none.
  if (half.voxel_angstrom == 0 || (half.format != io::FileFormat::mrc && !half.role)) {
    options.allowed.raise(
        {Check::pixel_size,
         fmt::format("{} states no voxel size, so every figure would assume 1 Å: give the size with --sampling",
                     options.given_halves[0])},
        observer);
  } else {
    observer.notice("the half maps state a voxel of exactly 1 Å. If that is not their size, give it in --sampling");
  }
}

/// The first half's. An origin is in angstroms, so it follows a new voxel size. Those fields that are in use follow a
/// crop.
MapPlacement placement_of(const std::array<io::MapHeader, 2>& halves, const MapFrame& frame, Observer& observer) {
  if (halves[0].placement != halves[1].placement) {
    observer.notice(
        "the half maps have different origins: they are compared voxel by voxel, and the outputs lie on the first");
  }
  MapPlacement placement = halves[0].placement;
  const int cut_voxels = frame.source_box() / 2 - frame.box() / 2;
  if (placement.origin_angstrom != MapPlacement{}.origin_angstrom) {
    const double scale = halves[0].voxel_angstrom > 0 ? frame.voxel_angstrom() / halves[0].voxel_angstrom : 1;
    for (double& origin : placement.origin_angstrom) origin = scale * origin + cut_voxels * frame.voxel_angstrom();
  }
  if (placement.start_voxels != MapPlacement{}.start_voxels) {
    for (std::int32_t& start : placement.start_voxels)
      start = static_cast<std::int32_t>(std::int64_t{start} + cut_voxels);
  }
  return placement;
}

void remark_on_outputs(const Options& options, const MapPlacement& placement, Observer& observer) {
  const MapNames names = map_names(options, 0);
  if (keeps_earlier_map(options, names)) {
    observer.notice(fmt::format("{} is there already and stays as it is, so the mean of the halves is not written",
                                names.map.path));
  }
  if (names.map.format == io::FileFormat::spider && placement != MapPlacement{}) {
    observer.warning("SPIDER files have no origin, so the outputs will not lie on the half maps: end -o in .mrc");
  }
}

/// The full map is their mean.
class GivenVolumes final : public ClassVolumes {
 public:
  GivenVolumes(Reconstruction read, const MapFrame& frame, const Options& options, Observer& observer)
      : read_(std::move(read)), threads_(options.threads) {
    if (frame.crops()) judge_before_crop(frame, options, observer);
    for (Volume& half : read_.halves) half = frame.apply(std::move(half));
    if (!frame.crops()) {
      read_.faces = faces_for(read_.halves[0], read_.halves[1], threads_);
    } else if (faces_cut_density(read_.halves[0], read_.halves[1], threads_)) {
      read_.faces = Faces::faded;
    }
  }

  Reconstruction halves() override { return std::move(read_); }

  void extend_validation(Reconstruction& maps) override {
    if (maps.independent_halves) return;
    maps.independent_halves = true;
    maps.validation->findings.notices.clear();
    maps.validation->findings.warnings = std::move(objections_);
  }

  void add_full_map(Reconstruction& maps, const std::vector<double>& /*regularizing_fsc*/) override {
    const Volume& a = maps.halves.at(0);
    const Volume& b = maps.halves.at(1);
    Volume& mean = maps.map = Volume(a.box, a.voxel_angstrom);
    const std::size_t plane = mean.voxels.size() / mean.box;
    parallel_for(mean.box, threads_, [&](int z, int /*worker*/) {
      for (std::size_t i = z * plane; i < (z + 1) * plane; ++i) mean.voxels[i] = (a.voxels[i] + b.voxels[i]) / 2;
    });
  }

 private:
  /// A crop hides that the halves were masked or filtered, so that is looked for in the whole box.
  void judge_before_crop(const MapFrame& frame, const Options& options, Observer& observer) {
    analysis::Findings whole = analysis::validate_halves(read_.halves[0], read_.halves[1],
                                                         {.helix = options.helix.has_value(),
                                                          .threads = threads_,
                                                          .poll = [&] { observer.poll(); },
                                                          .foreign_halves = true,
                                                          .allowed = options.allowed})
                                   .findings;
    if (whole.fsc.shells.last != kEveryShell) {
      read_.last_shell = std::max(whole.fsc.shells.last * frame.box() / frame.source_box(), 1);
    }
    if (whole.resolution || !shares_signal({whole.box, whole.voxel_angstrom, whole.fsc.unmasked})) return;
    read_.independent_halves = false;  // For the validation alone, which then gives no figures.
    objections_ = std::move(whole.warnings);
  }

  Reconstruction read_;
  int threads_;
  std::vector<std::string> objections_;
};

/// `volumes` have a box of 0 for halves that are files.
Product validate(const Request& request, std::array<Volume, 2> volumes, Observer& observer, Stopwatch stopwatch) {
  Options options = checked_options(request);
  RunLog log(observer, options.strict, {}, std::move(stopwatch));
  const std::vector<std::string>& names = options.given_halves;
  std::array<GivenMap, 2> given{{{names[0], std::move(volumes[0])}, {names[1], std::move(volumes[1])}}};

  // All that the headers can tell comes before the voxels.
  const std::array headers{given[0].header(), given[1].header()};
  const auto voxel_of = [&](int half) {
    return options.sampling_angstrom.value_or(stated_voxel_angstrom(headers.at(half)));
  };
  const double voxel_angstrom = voxel_of(0);
  analysis::check_half_sizes({names[0], headers[0].box, voxel_angstrom}, {names[1], headers[1].box, voxel_of(1)});
  options.box = headers[0].box;
  const MapFrame frame(options, options.box, stated_voxel_angstrom(headers[0]), voxel_angstrom);
  check_memory(options, voxel_angstrom);
  judge_voxel_size(headers[0], options, log);
  const std::optional<Validator> validator(std::in_place, options, frame);

  const HalfMapSource source(options);
  if (request.write_files) check_outputs(planned_outputs(options, std::array{0}), source.files(), frame.box());
  log.tell({{"Half maps", fmt::format("{}", fmt::join(names, " and "))},
            {"Map", fmt::format("{}³ voxels of {:.5g} Å", options.box, voxel_angstrom)}});
  if (frame.moves_voxels()) log.tell({{"Written", fmt::format("{}", fmt::join(frame.steps(), ", "))}});

  Reconstruction read;
  read.placement = placement_of(headers, frame, log);
  if (request.write_files) remark_on_outputs(options, read.placement, log);
  for (GivenMap& half : given) {
    log.poll();
    read.halves.emplace_back(std::move(half).read()).voxel_angstrom = voxel_angstrom;
  }
  analysis::check_halves(read.halves[0], names[0], read.halves[1], names[1]);
  GivenVolumes maps(std::move(read), frame, options, log);
  log.lap("read_maps");

  ResultCollector collector(request, source, options, log);
  make_class_maps(maps, validator, collector, log);
  return collector.commit();
}

}  // namespace

Product validate_given_halves(const Request& request, Observer& observer, Stopwatch stopwatch) {
  return validate(request, {}, observer, std::move(stopwatch));
}

Product validate_halves_in_memory(Request request, Volume half1, Volume half2, Observer& observer) {
  if (half1.box == 0 || half2.box == 0) throw Error("empty half maps cannot be validated");
  request.options.given_halves.assign(kHalvesInMemory.begin(), kHalvesInMemory.end());
  return validate(request, {std::move(half1), std::move(half2)}, observer, Stopwatch());
}

}  // namespace recfourier
