#include "plugin/session.hpp"

#include <fmt/format.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <iterator>
#include <utility>

#include "plugin/cross_check.hpp"
#include "plugin/summary.hpp"
#include "recfourier/analysis/fsc.hpp"
#include "recfourier/plugin/option_table.hpp"

namespace recfourier {

Session::Session(Options options, Observer& observer, engine::Ranks& ranks, Stopwatch stopwatch)
    : options_(std::move(options)), observer_(&observer), ranks_(&ranks), stopwatch_(std::move(stopwatch)) {
  validate(options_);
  options_.half_maps = options_.half_maps || options_.regularize;
}

Result Session::reconstruct() {
  options_.report.clear();
  options_.timings.clear();
  keeps_maps_ = true;
  insert_table();
  outcome_.commit();
  return take_result();
}

Result Session::run_and_keep() {
  keeps_maps_ = true;
  run();
  return take_result();
}

Result Session::take_result() {
  result_.classes.assign(std::make_move_iterator(finished_.begin()), std::make_move_iterator(finished_.end()));
  result_.timings = stopwatch_.stages();
  return std::move(result_);
}

std::vector<std::string> Session::run() {
  map_names(options_, 0);  // A name of no format is wrong usage, whatever the table holds.
  if (ranks_->is_writer()) outputs_.emplace(result_);
  insert_table();
  return commit();
}

std::vector<std::string> Session::merge(const std::vector<std::string>& sum_files) {
  map_names(options_, 0);
  outputs_.emplace(result_);
  engine_stage_ = "add_sums";
  std::future<engine::Placement> starting = start_backend();

  const engine::SavedSums saved(sum_files);
  Settings settings = saved.settings;
  settings.refine_steps = options_.refine_steps.value_or(Settings{}.refine_steps);
  const Plan plan(settings, saved.optics);
  options_.input = fmt::format("{}", fmt::join(sum_files, " "));
  options_.symmetry.clear();
  options_.method = settings.method;
  options_.fast = settings.fast;
  const bool all_classes = options_.class_number == kAllClasses;
  check_outputs_against(sum_files, all_classes ? saved.layout.classes : std::vector{0}, plan.map_box());
  stopwatch_.lap("plan");

  const engine::Placement placement = starting.get();
  stopwatch_.lap("wait_for_device");
  tell({{"Sums", fmt::format("{} of {} particles", counted(sum_files.size(), "file"), saved.particles)}});
  accept(plan, placement, "");
  const engine::MergeSelection selection{.halves = options_.half_maps,
                                         .subset = options_.subset,
                                         .all_classes = all_classes,
                                         .class_number = std::max(options_.class_number, 0)};
  outcome_ = engine::merge(plan, saved, selection, placement, engine_options(options_), hooks());
  stopwatch_.lap("release");
  return commit();
}

void Session::insert_table() {
  check_usage(options_);
  std::future<engine::Placement> starting = start_backend();

  metadata::ProjectionSet set = metadata::read_projection_set(options_.input, read_options(options_));
  stopwatch_.lap("read_table");
  const Workload& workload = workload_.emplace(std::move(set), options_);
  result_.table_rows = workload.set().row_count;
  check_outputs_against(input_files(workload.set(), options_), workload.selection().layout.classes,
                        workload.plan().map_box());
  stopwatch_.lap("plan");

  const engine::Placement placement = starting.get();
  stopwatch_.lap("wait_for_device");
  tell(table_facts(workload.set()));
  tell(selection_facts(workload.selection(), options_));
  accept(workload.plan(), placement, symmetry_name(options_, workload.set()));
  for (const std::string& line : table_notices(workload.set(), workload.selection(), options_)) notice(line);

  const engine::EngineOptions engine = engine_options(options_);
  try {
    if (options_.cross_check && ranks_->is_writer()) {
      // A job that does not fit should be refused now, and not be checked at a box that it will never have.
      engine::describe_memory(workload.plan(), workload.selection().layout, placement, engine, *ranks_);
      announce(cross_check(workload, placement, engine, *observer_), *observer_);
      stopwatch_.lap("cross_check");
    }
    outcome_ = engine::reconstruct(workload.plan(), workload.job(), placement, engine, hooks(), *ranks_);
  } catch (const BadImage& bad) {
    throw Error(fmt::format("{} holds NaN or infinity", workload.set().describe(bad.particle_id())));
  }
  result_.backend_timings = outcome_.stages;
  stopwatch_.lap("release");
}

std::future<engine::Placement> Session::start_backend() const {
  const engine::BackendRequest request = backend_request(options_);
  const bool may_use_gpu = request.kind == engine::BackendKind::automatic || request.kind == engine::BackendKind::gpu;
  return std::async(may_use_gpu ? std::launch::async : std::launch::deferred, engine::choose_backend, request,
                    std::cref(*ranks_));
}

void Session::check_outputs_against(std::vector<std::string> inputs, std::span<const int> classes, int map_box) {
  observer_->poll();
  if (ranks_->is_writer()) {
    check_outputs(planned_outputs(options_, outputs_ ? classes : std::span<const int>{}), inputs, map_box);
  }
  if (!keeps_maps_) return;
  if (!options_.save_sums.empty()) inputs.push_back(options_.save_sums);
  // The caller may change its working directory before it saves the result.
  for (std::string& input : inputs) input = std::filesystem::absolute(input);
  result_.input_files = std::move(inputs);
}

void Session::accept(const Plan& plan, const engine::Placement& placement, const std::string& symmetry_name) {
  result_.options = options_in_effect(options_, plan, placement);
  tell(plan_facts(plan, symmetry_name));
  tell({{"Backend", placement.description}});
  if (!placement.notice.empty()) notice(placement.notice);
  for (const std::string& line : idle_option_notices(options_)) notice(line);
  for (const std::string& line : plan.notices()) notice(line);
}

engine::Hooks Session::hooks() {
  return {.deliver = [this](const engine::ClassSums& sums) { finish_class(sums); },
          .poll = [this] { observer_->poll(); },
          .progress = [this](std::size_t done, std::size_t total) { observer_->progress(done, total); },
          .notice = [this](const std::string& line) { notice(line); }};
}

// Files are written, and the FSC is computed, while the backend finishes the next map.
void Session::finish_class(const engine::ClassSums& sums) {
  stopwatch_.lap(engine_stage_);
  const std::string label = options_.class_number == kAllClasses ? fmt::format("class {}: ", sums.class_number) : "";
  Reconstruction& maps = finished_.emplace_back();
  maps.class_number = sums.class_number;
  maps.images = sums.particles[0] + sums.particles[1];
  if (sums.sums.size() == 2) {
    maps.half_images = sums.particles;
    maps.halves.resize(2);
    for (std::size_t half = 0; half < 2; ++half) {
      maps.halves[half] = finish_map(sums, {.sums = {sums.sums[half]}}, fmt::format("{}half {}: ", label, half + 1));
      if (outputs_) outputs_->write_half(maps, half);
    }
  }

  std::shared_future<FscCurve> correlating;
  if (options_.half_maps) {
    correlating = std::async(std::launch::async, [&maps, threads = result_.options.threads] {
      return fourier_shell_correlation(maps.halves.at(0), maps.halves.at(1), threads);
    });
  }
  FinishRequest full{.sums = sums.sums, .keep_sums = false};
  if (options_.regularize) full.regularizing_fsc = correlating.get().correlation;
  maps.map = finish_map(sums, std::move(full), label);
  stopwatch_.lap("finish");

  std::optional<FscCurve> fsc;
  if (correlating.valid()) {
    const FscCurve& curve = fsc.emplace(correlating.get());
    const Resolution resolution = resolution_at(curve);
    maps.fsc = curve.correlation;
    if (std::isfinite(resolution.angstrom)) maps.resolution_angstrom = resolution.angstrom;
    observer_->outcome(fmt::format("Resolution{} at FSC {}: {}",
                                   label.empty() ? "" : fmt::format(" of class {}", sums.class_number),
                                   kHalfMapThreshold, to_string(resolution)));
    stopwatch_.lap("fsc");
  }
  if (!outputs_) return;

  outputs_->write_map(maps);
  if (!options_.report.empty()) describe_for_report(maps, fsc);
  if (finished_.size() > 1 && !keeps_maps_) {  // However many classes there are, only two are in memory.
    outputs_->wait(1 + maps.halves.size());
    Reconstruction& previous = finished_[finished_.size() - 2];
    previous.map = {};
    previous.halves.clear();
    stopwatch_.lap("write");
  }
}

Volume Session::finish_map(const engine::ClassSums& sums, FinishRequest request, const std::string& label) {
  request.poll = [this] { observer_->poll(); };
  FinishedMap finished = sums.backend.finish(request);
  for (const std::string& line : finished.notices) notice(label + line);
  return std::move(finished.volume);
}

void Session::describe_for_report(const Reconstruction& maps, const std::optional<FscCurve>& fsc) {
  report::MapSection& section = report_.maps.emplace_back();
  if (maps.class_number != 0) section.title = fmt::format("Class {}", maps.class_number);
  section.file = map_names(options_, maps.class_number).map.path;
  section.pictures = report::take_pictures(maps.map, result_.options.threads);
  section.fsc = fsc;
  if (workload_) {
    const Selection& selection = workload_->selection();
    for (const Particle& particle : selection.particles) {
      const int class_number = selection.layout.classes[particle.sum / selection.layout.halves];
      if (class_number == maps.class_number) section.views.add(particle.angles);
    }
  }
  stopwatch_.lap("report");
}

std::vector<std::string> Session::commit() {
  if (!outputs_) return {};
  outputs_->wait();
  stopwatch_.lap("write");
  result_.timings = stopwatch_.stages();
  result_.backend_timings = outcome_.stages;

  if (!options_.report.empty()) {
    report_.version = version();
    report_.input = options_.input;
    for (const Argument& argument : to_arguments(result_.options)) {
      report_.options.emplace_back(argument.name, fmt::format("{}", fmt::join(argument.values, " ")));
    }
    report_.notices = result_.notices;
    report_.timings = result_.timings;
    report_.total_seconds = stopwatch_.total_seconds();
    outputs_->write_text(options_.report, report::to_html(report_));
  }
  if (!options_.timings.empty()) {
    std::size_t images = 0;
    for (const Reconstruction& maps : finished_) images += maps.images;
    outputs_->write_text(options_.timings, timings_json(result_, images, outcome_.passes));
  }

  observer_->poll();  // The last chance to cancel.
  std::vector<std::string> names = outputs_->commit();
  outcome_.commit();
  if (!options_.save_sums.empty()) names.push_back(options_.save_sums);
  stopwatch_.lap("commit");
  return names;
}

void Session::tell(const report::Facts& facts) {
  if (!ranks_->is_writer()) return;
  for (const auto& fact : facts) observer_->summary(to_line(report_.summary.emplace_back(fact)));
}

void Session::notice(const std::string& line) {
  if (ranks_->is_writer()) observer_->notice(result_.notices.emplace_back(line));
}

}  // namespace recfourier
