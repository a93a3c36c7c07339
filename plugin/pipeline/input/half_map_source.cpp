// The validate command: it enters the pipeline at the half maps.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "plugin/pipeline/maps/class_maps.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/pipeline.hpp"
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
  options.flip_hand = false;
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

/// `half` is in memory already.
void check_memory(const Options& options, const Volume& half) {
  const std::size_t map_bytes = half.voxels.size() * sizeof(float);
  const double voxel_angstrom = options.sampling_angstrom.value_or(half.voxel_angstrom);
  // The mean is made after the validation has freed more than it takes.
  const std::size_t needed = 2 * map_bytes + validation_bytes(options, half.box, voxel_angstrom, false);
  const std::size_t free = engine::available_host_bytes() + map_bytes;
  const bool capped = options.max_memory_bytes > 0 && options.max_memory_bytes < free;
  if (const std::size_t available = capped ? options.max_memory_bytes : free; needed > available) {
    throw Error(fmt::format("not enough host memory: half maps of box {} need {} bytes ({}), and {} are available ({})",
                            half.box, needed, engine::format_bytes(needed), engine::format_bytes(available),
                            capped ? "--max_memory" : "what is free"));
  }
}

/// The full map is their mean.
class GivenVolumes final : public ClassVolumes {
 public:
  GivenVolumes(Reconstruction read, int threads) : read_(std::move(read)), threads_(threads) {}

  Reconstruction halves() override { return std::move(read_); }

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
  Reconstruction read_;
  int threads_;
};

}  // namespace

Product validate_given_halves(const Request& request, Observer& observer, Stopwatch stopwatch) {
  Options options = checked_options(request);
  RunLog log(observer, options.strict, {}, std::move(stopwatch));
  const std::vector<std::string>& names = options.given_halves;

  Reconstruction read;
  check_memory(options, read.halves.emplace_back(io::read_volume(names[0])));
  log.poll();
  read.halves.push_back(io::read_volume(names[1]));
  const double stated_angstrom = read.halves[0].voxel_angstrom;
  for (Volume& half : read.halves) half.voxel_angstrom = options.sampling_angstrom.value_or(half.voxel_angstrom);
  analysis::check_halves(read.halves[0], names[0], read.halves[1], names[1]);
  options.box = read.halves[0].box;
  const double voxel_angstrom = read.halves[0].voxel_angstrom;
  const std::optional<Validator> validator(std::in_place, options, options.box, voxel_angstrom, stated_angstrom);

  const HalfMapSource source(options);
  if (request.write_files) check_outputs(planned_outputs(options, std::array{0}), source.files(), options.box);
  log.tell({{"Half maps", fmt::format("{}", fmt::join(names, " and "))},
            {"Map", fmt::format("{}³ voxels of {:.5g} Å", options.box, voxel_angstrom)}});
  if (voxel_angstrom == 1 && !options.sampling_angstrom) {
    log.notice("the half maps state a voxel of 1 Å, or none. If that is not their size, give it in --sampling");
  }
  log.lap("read_maps");

  ResultCollector collector(request, source, options, log);
  GivenVolumes volumes(std::move(read), options.threads);
  make_class_maps(volumes, validator, collector, log);
  return collector.commit();
}

}  // namespace recfourier
