// The pipeline as far as the plan. Where a run stops at the first problem, this goes on.

#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "plugin/audit/auditor.hpp"
#include "plugin/pipeline/input/job_symmetry.hpp"
#include "plugin/pipeline/maps/reslog.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/output/outputs.hpp"
#include "plugin/pipeline/output/saved_table.hpp"
#include "plugin/pipeline/run_log.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "plugin/pipeline/trial/misreadings.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {
namespace {

metadata::ProjectionSet read_without_pixels(const Options& options) {
  metadata::ReadOptions reading = read_options(options);
  reading.may_read_pixels = false;
  reading.may_lack_stacks = !options.save_table.empty();
  return metadata::inspect_projection_set(options.input, reading);
}

/// Makes each check that the earlier ones leave possible, so that one look shows every problem.
class Inspection {
 public:
  Inspection(const Options& options, Observer& observer)
      : options_(options),
        log_(observer, options.strict),
        set_(read_without_pixels(options)),
        table_is_good_(set_.problem_count == 0) {}

  void run() {
    describe_table();
    attempt([&] { take_symmetry_of_jobs(options_, set_); });
    attempt([&] { check_selection(); });
    attempt([&] { check_plan(); });
    attempt([&] {
      if (form_) Validator::for_plan(options_, *plan_, *form_);
    });
    attempt([&] { check_backend(); });
    attempt([&] { check_memory(); });
    attempt([&] { check_files(); });

    if (plan_ && placement_) announce_plan(options_, *plan_, *placement_, log_);
    attempt([&] { remark_on_table(set_, selection_, options_, log_); });
    attempt([&] { check_suspicions(); });
    if (set_.problem_count > 0) throw Error(Subject::table, metadata::problem_summary(set_));
    log_.poll();
    if (!options_.save_table.empty()) save_table();
    const std::size_t warnings = log_.warnings().size();
    log_.outcome(fmt::format("No problem found{}. The pixels were not read.",
                             warnings == 0 ? "" : " apart from " + counted(warnings, "warning")));
  }

 private:
  template <class Check>
  void attempt(const Check& check) {
    log_.poll();
    try {
      check();
    } catch (const Error& error) {
      // A run would stop here with status 2, and so does this.
      if (set_.problem_count == 0 && dynamic_cast<const UsageError*>(&error) != nullptr) throw;
      set_.problems.emplace_back(error.what());
      ++set_.problem_count;
    }
  }

  void print(const Facts& facts) {
    for (const auto& fact : facts) log_.outcome(to_line(fact));
  }

  void describe_table() {
    print(table_facts(set_));
    print(optics_facts(set_));
    for (const std::string& line : set_.conventions) print({{"Convention", line}});
  }

  void check_selection() {
    selection_.layout.halves = options_.half_maps ? 2 : 1;  // For the memory plan, in any case.
    if (!table_is_good_) return;
    selection_ = select_particles(set_, options_, true, false);
    print(selection_facts(selection_, options_));
    if (options_.audit) check_auditable(selection_);
  }

  void check_plan() {
    if (set_.optics.empty() || std::ranges::any_of(set_.optics, [](const Optics& o) { return o.box_px == 0; })) return;
    engine::Ranks alone;
    const Plan& plan = plan_.emplace(make_plan(set_, options_, alone));
    print(plan_facts(plan, symmetry_name(options_, set_)));
    print(form_.emplace(options_, plan).facts());
  }

  /// Only the images could clear them.
  void check_suspicions() {
    Findings findings;
    judge_fit({}, {.suspicions = set_.suspicions}, findings, log_);
    for (Objection& objection : findings.objections) objection.text += ". A run goes on if its images show otherwise";
    findings.tell(options_.allowed, log_);
  }

  void check_backend() {
    const engine::Ranks alone;
    const engine::Placement& placement = placement_.emplace(start_backend(options_, alone).get());
    print({{"Backend", placement.description}});
  }

  void check_memory() {
    if (!plan_ || !placement_) return;
    std::istringstream lines(engine::describe_memory(*plan_, engine_layout(selection_.layout, options_), *placement_,
                                                     engine_options(options_, selection_.layout.classes.size())));
    for (std::string line; std::getline(lines, line);) log_.outcome(line);
  }

  void check_files() {
    const bool classes_unknown = options_.class_number == kAllClasses && selection_.particles.empty();
    const PlannedOutputs outputs = planned_outputs(
        options_, classes_unknown ? std::vector<int>{} : selection_.layout.classes, metadata::copy_extension(set_));
    for (const auto* names : {&outputs.maps, &outputs.others, &outputs.audit}) {
      for (const std::string& name : *names) print({{"Output", name}});
    }
    // Someone who only looks at a table may well be in a folder that they cannot write to.
    const bool named = options_.output != default_options(options_.personality).output;
    check_outputs(named ? outputs : planned_outputs(options_, {}), input_files(set_, options_),
                  form_ ? form_->box() : 0);
  }

  void save_table() {
    const SavedTable table(set_, options_.save_table);
    table.remark(log_);
    io::StagedFile file = table.write(selection_.particles);
    log_.poll();
    Error::about(Subject::output_file, [&] { io::commit_durably({&file, 1}); });
    log_.outcome("Wrote " + options_.save_table);
  }

  Options options_;
  RunLog log_;
  metadata::ProjectionSet set_;
  bool table_is_good_;
  Selection selection_;
  std::optional<Plan> plan_;
  std::optional<MapForm> form_;
  std::optional<engine::Placement> placement_;
};

}  // namespace

void inspect(const Options& given, Observer& observer) {
  const Options options = checked_and_normalized(given);
  check_usage(options);
  map_names(options, 0);
  Inspection(options, observer).run();
}

}  // namespace recfourier
