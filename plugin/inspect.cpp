#include <fmt/core.h>

#include <algorithm>
#include <optional>
#include <sstream>

#include "plugin/outputs.hpp"
#include "plugin/summary.hpp"
#include "plugin/workload.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {
namespace {

/// Makes each check that the earlier ones leave possible, so that one look shows every problem.
class Inspection {
 public:
  Inspection(const Options& options, Observer& observer)
      : options_(options),
        observer_(observer),
        set_(metadata::inspect_projection_set(options.input, read_options(options))),
        table_is_good_(set_.problem_count == 0) {}

  void run() {
    describe_table();
    attempt([&] { check_selection(); });
    attempt([&] { check_plan(); });
    attempt([&] { check_backend(); });
    attempt([&] { check_memory(); });
    attempt([&] { check_files(); });

    for (const std::string& line : idle_option_notices(options_)) observer_.notice(line);
    for (const std::string& line : table_notices(set_, selection_, options_)) observer_.notice(line);
    if (set_.problem_count > 0) throw Error(metadata::problem_summary(set_));
    observer_.outcome("No problem found. The pixels were not read.");
  }

 private:
  template <class Check>
  void attempt(const Check& check) {
    observer_.poll();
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
    for (const auto& fact : facts) observer_.outcome(to_line(fact));
  }

  void describe_table() {
    print(table_facts(set_));
    print(optics_facts(set_));
    for (const std::string& line : set_.conventions) print({{"Convention", line}});
  }

  void check_selection() {
    selection_.layout.halves = options_.half_maps || options_.regularize ? 2 : 1;  // For the memory plan, in any case.
    if (!table_is_good_) return;
    selection_ = select_particles(set_, options_);
    print(selection_facts(selection_, options_));
  }

  void check_plan() {
    if (set_.optics.empty() || std::ranges::any_of(set_.optics, [](const Optics& o) { return o.box_px == 0; })) return;
    const Plan& plan = plan_.emplace(make_settings(options_, set_.dihedral_axis()), set_.optics);
    print(plan_facts(plan, symmetry_name(options_, set_)));
    for (const std::string& line : plan.notices()) observer_.notice(line);
  }

  void check_backend() {
    const engine::Placement& placement = placement_.emplace(engine::choose_backend(backend_request(options_)));
    print({{"Backend", placement.description}});
    if (!placement.notice.empty()) observer_.notice(placement.notice);
  }

  void check_memory() {
    if (!plan_ || !placement_) return;
    std::istringstream lines(engine::describe_memory(*plan_, selection_.layout, *placement_, engine_options(options_)));
    for (std::string line; std::getline(lines, line);) observer_.outcome(line);
  }

  void check_files() {
    const bool classes_unknown = options_.class_number == kAllClasses && selection_.particles.empty();
    const PlannedOutputs outputs =
        planned_outputs(options_, classes_unknown ? std::vector<int>{} : selection_.layout.classes);
    for (const auto* names : {&outputs.maps, &outputs.others}) {
      for (const std::string& name : *names) print({{"Output", name}});
    }
    // Someone who only looks at a table may well be in a folder that they cannot write to.
    const bool named = options_.output != default_options(options_.personality).output;
    check_outputs(named ? outputs : planned_outputs(options_, {}), input_files(set_, options_),
                  plan_ ? plan_->map_box() : 0);
  }

  const Options& options_;
  Observer& observer_;
  metadata::ProjectionSet set_;
  bool table_is_good_;
  Selection selection_;
  std::optional<Plan> plan_;
  std::optional<engine::Placement> placement_;
};

}  // namespace

void inspect(const Options& options, Observer& observer) {
  validate(options);
  check_usage(options);
  map_names(options, 0);
  Inspection(options, observer).run();
}

}  // namespace recfourier
