// The validate command: it enters the pipeline at the half maps.

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "plugin/delivery.hpp"
#include "plugin/pipeline.hpp"
#include "plugin/preparation.hpp"
#include "plugin/validation.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/engine/host_memory.hpp"
#include "recfourier/engine/memory_plan.hpp"

namespace recfourier {
namespace {

class GivenHalves final : public Origin {
 public:
  explicit GivenHalves(const Options& options) : files_(with_finishing_inputs({}, options)) {}
  std::vector<std::string> files() const override { return files_; }

 private:
  std::vector<std::string> files_;
};

Options checked_options(const Request& request) {
  Options options = request.options;
  if (options.given_halves.size() != 2) throw UsageError("validate needs two half maps, before its options");
  if (options.reslog) throw UsageError("--reslog needs the particles, which half maps do not hold");
  options.validate = true;
  options = prepare(options);
  if (options.voxel_size_angstrom) {
    if (options.sampling_angstrom) throw UsageError("for half maps --voxel_size is --sampling, so give only one");
    options.sampling_angstrom = std::exchange(options.voxel_size_angstrom, {});
  }
  options.more_inputs.clear();
  options.flip_hand = false;
  options.input = fmt::format("{}", fmt::join(options.given_halves, " "));
  options.class_number = 0;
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

Volume mean_of(const Volume& a, const Volume& b, int threads) {
  Volume mean(a.box, a.voxel_angstrom);
  const std::size_t plane = mean.voxels.size() / mean.box;
  parallel_for(mean.box, threads, [&](int z, int /*worker*/) {
    for (std::size_t i = z * plane; i < (z + 1) * plane; ++i) mean.voxels[i] = (a.voxels[i] + b.voxels[i]) / 2;
  });
  return mean;
}

}  // namespace

Product validate_given_halves(const Request& request, Observer& observer, Stopwatch stopwatch) {
  Options options = checked_options(request);
  Journal journal(observer, options.strict, {}, std::move(stopwatch));
  const std::vector<std::string>& names = options.given_halves;

  Reconstruction read;
  check_memory(options, read.halves.emplace_back(io::read_volume(names[0])));
  journal.poll();
  read.halves.push_back(io::read_volume(names[1]));
  const double stated_angstrom = read.halves[0].voxel_angstrom;
  for (Volume& half : read.halves) half.voxel_angstrom = options.sampling_angstrom.value_or(half.voxel_angstrom);
  analysis::check_halves(read.halves[0], names[0], read.halves[1], names[1]);
  options.box = read.halves[0].box;
  const double voxel_angstrom = read.halves[0].voxel_angstrom;
  const Validator validator(options, options.box, voxel_angstrom, stated_angstrom);

  const GivenHalves source(options);
  if (request.write_files) check_outputs(planned_outputs(options, std::array{0}), source.files(), options.box);
  journal.tell({{"Half maps", fmt::format("{}", fmt::join(names, " and "))},
                {"Map", fmt::format("{}³ voxels of {:.5g} Å", options.box, voxel_angstrom)}});
  if (voxel_angstrom == 1 && !options.sampling_angstrom) {
    journal.notice("the half maps state a voxel of 1 Å, or none. If that is not their size, give it in --sampling");
  }
  journal.lap("read_maps");

  Delivery delivery(request, source, options, journal);
  Reconstruction& maps = delivery.add_halves(std::move(read));
  validator.validate(maps, {}, journal);
  journal.lap("validate");
  Analysis analysis(maps, options);
  maps.map = mean_of(maps.halves[0], maps.halves[1], options.threads);
  analysis.conclude(journal);
  delivery.add_full_map(analysis);
  engine::Engine no_sums;
  return delivery.commit(no_sums);
}

}  // namespace recfourier
