#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <utility>

#include "plugin/pipeline/input/source.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"

namespace recfourier {
namespace {

Plan finishing_plan(const engine::SavedSums& saved, const Options& options) {
  Settings settings = saved.settings;
  settings.refine_steps = options.refine_steps;
  return {settings, saved.optics};
}

class SavedSumsSource final : public SumSource {
 public:
  SavedSumsSource(const std::vector<std::string>& files, Options options)
      : saved_(files), options_(std::move(options)), plan_(finishing_plan(saved_, options_)) {
    options_.input = files;
    options_.symmetry = saved_.provenance.symmetry;
    options_.use_weights = saved_.provenance.weighted.value_or(false);
  }

  const Plan& plan() const override { return plan_; }
  const Options& options() const override { return options_; }
  std::vector<std::string> files() const override { return with_finishing_inputs(saved_.files, options_); }
  std::vector<int> classes() const override { return all_classes() ? saved_.layout.classes : std::vector{0}; }
  const char* stage_name() const override { return "add_sums"; }

  Facts facts() const override {
    Facts facts = plan_facts(plan_, options_.symmetry);
    facts.emplace(facts.begin(), "Sums",
                  fmt::format("{} of {} particles", counted(saved_.files.size(), "file"), saved_.particles));
    return facts;
  }

  void remark(Observer& observer) const override {
    for (const std::string& line : saved_.provenance.warnings) observer.warning("in the saved sums, " + line);
  }

  std::unique_ptr<engine::Engine> start(const engine::Placement& placement, RunLog& log,
                                        engine::Ranks& ranks) const override {
    const engine::MergeSelection selection{.halves = options_.half_maps,
                                           .subset = options_.subset,
                                           .all_classes = all_classes(),
                                           .class_number = std::max(options_.class_number, 0)};
    return engine::merge(plan_, saved_, selection, placement, engine_options(options_), log, ranks);
  }

 private:
  bool all_classes() const { return options_.class_number == kAllClasses; }

  engine::SavedSums saved_;
  Options options_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<SumSource> open_saved_sums(const std::vector<std::string>& files, const Options& options) {
  return std::make_unique<SavedSumsSource>(files, options);
}

}  // namespace recfourier
