#include "plugin/pipeline/pipeline.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <set>
#include <thread>
#include <utility>

#include "plugin/audit/auditor.hpp"
#include "plugin/pipeline/input/early_reading.hpp"
#include "plugin/pipeline/input/job_symmetry.hpp"
#include "plugin/pipeline/input/table_source.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/maps/volumes_of_sums.hpp"
#include "plugin/pipeline/output/outputs.hpp"
#include "plugin/pipeline/output/result_collector.hpp"
#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "plugin/pipeline/trial/trial.hpp"
#include "recfourier/gpu/close_device.hpp"

namespace recfourier {
namespace {

/// Wrong usage should not wait for a table to be read.
Options checked_options(const Request& request) {
  Options options = checked_and_normalized(request.options);
  if (request.write_files) {
    map_names(options, 0);
  } else {
    options.report.clear();
    options.timings.clear();
  }
  if (request.sum_files.empty()) check_usage(options);
  if (!request.sum_files.empty() && options.audit) throw UsageError("a merge has no images for --audit");
  options.given_halves.clear();
  return options;
}

void check_outputs_of(const Request& request, const SumSource& input, const MapForm& form) {
  const std::vector<int> classes = request.write_files ? input.classes() : std::vector<int>{};
  Error::about(Subject::output_file, [&] {
    check_outputs(planned_outputs(input.options(), classes, input.table_extension()), input.files(), form.box());
  });
}

void close_devices(const engine::Placement& placement) {
  std::set<int> indices;
  for (const engine::Device& device : placement.devices) indices.insert(device.index);
  std::ranges::for_each(indices, gpu::close_device);
}

}  // namespace

Product run_pipeline(const Request& request, Observer& observer, engine::Ranks& ranks, Stopwatch stopwatch) {
  // Options.
  Options asked = checked_options(request);
  RunLog log(observer, asked.strict, {}, std::move(stopwatch));
  if (!ranks.is_writer()) log.mute();
  std::future<engine::Placement> starting = start_backend(asked, ranks);

  // Table, selection, trial and plan, while a GPU starts. A merge has them behind it.
  std::unique_ptr<SumSource> input;
  Findings findings;
  std::jthread early_reading;
  if (request.sum_files.empty()) {
    metadata::ProjectionSet table = request.read_table ? request.read_table(asked, log) : read_tables(asked);
    take_symmetry_of_jobs(asked, table);
    log.lap("read_table");
    Selection selection = select_particles(table, asked, may_split_by_filament(asked, ranks));
    if (ranks.size() == 1) early_reading = start_early_reading(table, selection);
    Plan plan = make_plan(table, asked, ranks);
    log.lap("plan");
    findings = run_trial(table, selection, asked, plan, log, ranks);
    log.lap("trial");
    input = std::make_unique<TableSource>(asked, std::move(table), std::move(selection), std::move(plan));
  } else {
    input = Error::about(Subject::input_file, [&] { return open_saved_sums(request.sum_files, asked); });
  }
  log.poll();
  const MapForm form(input->options(), input->plan());
  if (ranks.is_writer()) check_outputs_of(request, *input, form);
  const std::optional<Validator> validator =
      Error::about(Subject::input_file, [&] { return Validator::for_plan(input->options(), input->plan(), form); });
  log.lap("plan");

  const engine::Placement placement =
      engine::count_sharers(Error::about(Subject::device, [&] { return starting.get(); }), ranks);
  early_reading.request_stop();
  log.lap("wait_for_device");
  log.tell(input->facts());
  log.tell(form.facts());
  log.tell({{"Backend", placement.description}});
  log.tell(findings.facts);
  announce_plan(input->options(), input->plan(), placement, log);
  const Options options = options_in_effect(input->options(), input->plan(), placement);
  input->remark(log);
  findings.tell(options.allowed, log);
  std::optional<Auditor> auditor;
  if (options.audit)
    auditor.emplace(dynamic_cast<TableSource&>(*input), form, placement, request.write_files, log, ranks);
  if (options.strict) log.poll();

  try {
    std::shared_ptr<const Audit> audit = auditor ? auditor->before_maps() : nullptr;

    // Sums, maps, analysis and files, a class at a time. Analysis and files go on while the next map is made.
    const std::unique_ptr<engine::Engine> engine = input->start(placement, log, ranks);
    ResultCollector collector(request, *input, options, log);
    collector.add_audit(std::move(audit));
    ClassMaps classes(validator, collector, log);
    while (const std::optional<engine::ClassSums> sums = engine->next()) {
      log.lap(input->stage_name());
      VolumesOfSums volumes(*sums, form, options, log);
      if (auditor) volumes.show_halves_to([&](const Reconstruction& maps) { auditor->add_class(*sums, maps); });
      classes.add(volumes);
    }
    log.lap("release");
    if (auditor) collector.add_audit(auditor->after_maps());
    std::future<void> closing;
    if (request.ends_process && !placement.devices.empty())
      closing = std::async(std::launch::async, close_devices, std::cref(placement));
    classes.finish();
    return collector.commit(*engine);
  } catch (const BadImage& bad) {
    throw Error(Subject::images, fmt::format("{} holds NaN or infinity", input->image_name(bad.particle_id())));
  }
}

void tell_ending(const Product& product, Observer& observer) {
  const Result& result = product.result;
  if (result.options.verbosity >= 1) {
    for (const std::string& name : product.files) observer.outcome(fmt::format("Wrote {}", name));
  }
  if (result.options.verbosity >= 2) {
    for (const Reconstruction& maps : result.classes) {
      if (result.options.refine_steps == 0) break;
      observer.summary(fmt::format("Solver{}: {}, residual {:.2e}",
                                   maps.class_number == 0 ? "" : fmt::format(", class {}", maps.class_number),
                                   counted(maps.convergence.steps, "step"), maps.convergence.residual));
    }
    for (const StageTime& stage : result.timings) {
      observer.summary(fmt::format("{:<16}{:8.3f} s", stage.name, stage.seconds));
    }
  }
  observer.summary(fmt::format("Done in {:.2f} s", total_seconds(result.timings)));
}

}  // namespace recfourier
