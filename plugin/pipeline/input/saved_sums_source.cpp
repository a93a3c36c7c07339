#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <iterator>
#include <optional>
#include <utility>

#include "plugin/pipeline/input/source.hpp"
#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/summary.hpp"
#include "recfourier/core/copies.hpp"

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
    if (options_.ctf == CtfMode::none && plan_.settings().ctf != CtfMode::none) {
      throw UsageError("--no_ctf cannot be used on these sums, which were made with the CTF");
    }
    options_.input = files;
    options_.recenter_angstrom = saved_.recenter_angstrom;
    options_.symmetry = saved_.provenance.symmetry;
    options_.use_weights = saved_.provenance.weighted.value_or(false);
  }

  const Plan& plan() const override { return plan_; }
  const Options& options() const override { return options_; }
  std::vector<std::string> files() const override { return with_finishing_inputs(saved_.files, options_); }
  std::vector<int> classes() const override { return all_classes() ? saved_.classes(selection()) : std::vector{0}; }
  const char* stage_name() const override { return "add_sums"; }

  Facts facts() const override {
    Facts facts = plan_facts(plan_, options_.symmetry);
    facts.emplace(facts.begin(), "Sums",
                  fmt::format("{} of {} particles", counted(saved_.files.size(), "file"), saved_.particles));
    return facts;
  }

  void remark(Observer& observer) const override {
    if (const auto objection = object_to_stored_copies(plan_, "these files")) {
      options_.allowed.raise(*objection, observer);
    }
    if (const auto objection = object_to_doubts()) options_.allowed.raise(*objection, observer);
    if (const auto objection = Error::about(Subject::input_file, [&] { return saved_.compare_files(observer); })) {
      Error::about(Subject::images, [&] { options_.allowed.raise(*objection, observer); });
    }
    for (const std::string& line : saved_.provenance.warnings) observer.warning("in the saved sums, " + line);
    if (!all_classes()) return;
    const std::vector<int> mapped = classes();
    std::vector<int> lacking;
    std::ranges::set_difference(saved_.layout.classes, mapped, std::back_inserter(lacking));
    if (lacking.empty()) return;
    observer.notice(fmt::format("half {} has no particles of class {}, so there is no map of {}", options_.subset,
                                fmt::join(lacking, ", "), lacking.size() == 1 ? "that class" : "those classes"));
  }

  std::unique_ptr<engine::Engine> start(const engine::Placement& placement, RunLog& log,
                                        engine::Ranks& ranks) const override {
    return engine::merge(plan_, saved_, selection(), placement, engine_options(options_), log, ranks);
  }

 private:
  bool all_classes() const { return options_.class_number == kAllClasses; }

  engine::MergeSelection selection() const {
    return {.halves = options_.half_maps,
            .subset = options_.subset,
            .all_classes = all_classes(),
            .class_number = std::max(options_.class_number, 0)};
  }

  /// What an earlier release warned of cannot be put right without the images. Its commonest warning was of a CTF that
  /// was left out, which --no_ctf accepts.
  std::optional<Objection> object_to_doubts() const {
    const bool without_ctf = plan_.settings().ctf == CtfMode::none;
    if (saved_.doubts.empty() || (without_ctf && options_.ctf == CtfMode::none)) return std::nullopt;
    return Objection{
        Check::images,
        fmt::format(
            "an earlier release saved sums after {} that the map may be wrong ({}{}). Save them again with this "
            "release{}",
            counted(saved_.doubts.size(), "warning"), saved_.doubts.front(), saved_.doubts.size() > 1 ? "; ..." : "",
            without_ctf ? ". They were made without the CTF: if that was meant, give --no_ctf" : "")};
  }

  engine::SavedSums saved_;
  Options options_;
  Plan plan_;
};

}  // namespace

std::unique_ptr<SumSource> open_saved_sums(const std::vector<std::string>& files, const Options& options) {
  return std::make_unique<SavedSumsSource>(files, options);
}

}  // namespace recfourier
