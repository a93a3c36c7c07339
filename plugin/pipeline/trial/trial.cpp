#include "plugin/pipeline/trial/trial.hpp"

#include <fmt/core.h>
#include <malloc.h>

#include <algorithm>
#include <array>
#include <functional>
#include <iterator>
#include <limits>
#include <optional>
#include <utility>

#include "plugin/pipeline/stage_options.hpp"
#include "plugin/pipeline/trial/drawing.hpp"
#include "plugin/pipeline/trial/misreadings.hpp"
#include "plugin/pipeline/trial/sign_choice.hpp"
#include "plugin/pipeline/trial/symmetry_verdicts.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;

/// What the images settle for the run.
struct Choices {
  int icosahedral_setting = 0;  ///< 0 if it was not open.
  Signs signs;
  std::optional<bool> particles_are_light;  ///< Those of --stack, if they tell.
};

/// The arguments must outlive it.
class Trial {
 public:
  Trial(const ProjectionSet& set, const Selection& selection, Options options, const Plan& plan, Observer& observer)
      : set_(set),
        selection_(selection),
        options_(std::move(options)),
        plan_(plan),
        observer_(observer),
        reader_(set, plan),
        group_(plan.settings().operators) {}

  std::pair<Findings, Choices> run() {
    std::vector<Draw> draws;
    if (judges_poses() || !set_.suspicions.empty()) draws = draw_images(set_, selection_, trial::kMostImages);
    for (auto first = draws.begin(); first != draws.end() && !findings_.stop(options_.allowed);) {
      const auto last = std::find_if(first, draws.end(), [&](const Draw& draw) { return draw.table != first->table; });
      try_table({first, last});
      first = last;
    }
    if (is_icosahedral_setting_open(set_, options_)) set_icosahedral_axes(nullptr);
    if (!findings_.stop(options_.allowed)) {
      choices_.signs = choose_signs(set_, selection_, plan_, options_, findings_, observer_);
      if (!choices_.particles_are_light) tell_assumed_contrast();
    }
    return {std::move(findings_), choices_};
  }

 private:
  /// Under another program's name, the caller may be aligning from a random start.
  bool judges_poses() const { return options_.personality == Personality::native; }

  trial::Sample sample_of(std::vector<trial::Entry> entries, double window_angstrom = 0) const {
    const trial::Shells shells = trial::coarse_shells(plan_, entries);
    return {plan_, std::move(entries), std::cref(reader_), shells, thread_count(options_), window_angstrom};
  }

  void try_table(std::span<const Draw> draws) {
    const std::string table = set_.tables()[draws.front().table].name;
    // A project's images have no angles or shifts of their own that could be misread.
    const bool is_project = set_.tilts.series > 0;
    std::vector<trial::Sample> classes;
    for (const Draw& draw : draws) {
      std::vector<trial::Entry> entries = draw.entries;
      if (!is_project) undo_recentring(entries, plan_, options_);
      classes.push_back(sample_of(std::move(entries)));
    }
    std::vector<metadata::Suspicion> suspicions;
    std::ranges::copy_if(set_.suspicions, std::back_inserter(suspicions),
                         [&](const metadata::Suspicion& suspicion) { return suspicion.table == draws.front().table; });
    const trial::Scope scope = !judges_poses() ? trial::Scope::suspects
                               : is_project    ? trial::Scope::fit
                                               : trial::Scope::readings;
    const trial::FitVerdict verdict =
        judge_fit(classes, {table + ": ", suspicions, scope, options_.allowed}, findings_, observer_);
    if (!judges_poses()) return;

    const std::string of_table = set_.joined.empty() ? "" : " of " + table;
    tell_fit(verdict, of_table);
    if (findings_.stop(options_.allowed)) return;
    if (verdict.fits && !verdict.better) {
      if (set_.tables()[draws.front().table].format->takes_missing_values) {
        choose_contrast(classes.front());
      } else {
        judge_contrast(classes.front(), of_table);
      }
    }
    for (std::size_t i = 0; i < draws.size() && !findings_.stop(options_.allowed); ++i) {
      const int number = draws[i].class_number;
      const std::string name =
          fmt::format("the particles{}{}", number == 0 ? "" : fmt::format(" of class {}", number), of_table);
      trial::Sample sample = options_.recenter_angstrom ? sample_of(draws[i].entries) : std::move(classes[i]);
      const Specimen specimen{name, sample, [&](double radius) { return sample_of(draws[i].entries, radius); }};
      try_symmetry(specimen, i == 0, verdict.fits);
    }
  }

  void tell_fit(const trial::FitVerdict& verdict, const std::string& of_table) {
    if (verdict.images == 0) return;
    const std::string_view gist = verdict.better || verdict.nothing_fits ? "do not fit as they are described"
                                  : verdict.fits                         ? "fit their poses"
                                                                         : "cannot tell if they fit their poses";
    findings_.facts.emplace_back("Trial", fmt::format("{} images{} {} (a score of {:.1f} ± {:.1f})", verdict.images,
                                                      of_table, gist, verdict.stated.value, verdict.stated.error));
  }

  void judge_contrast(trial::Sample& sample, const std::string& of_table) {
    const std::optional<bool> is_dark = trial::is_dark(sample);
    if (!is_dark || *is_dark == options_.invert_contrast) return;
    findings_.warnings.push_back(
        fmt::format(fmt::runtime(*is_dark ? "the particles{} are darker than their background, so the map's protein is "
                                            "negative: give --invert_contrast"
                                          : "the particles{} are lighter than their background already, so the map's "
                                            "protein is negative: leave out --invert_contrast"),
                    of_table));
  }

  /// All such tables share one stack, which the sample has negated.
  void choose_contrast(trial::Sample& sample) {
    std::optional<bool>& is_light = choices_.particles_are_light;
    if (is_light) return;
    is_light = trial::is_dark(sample);
    if (!is_light) return;
    findings_.facts.emplace_back("Contrast", *is_light ? "the particles are light, and are used as they are"
                                                       : "the particles are dark, so the images are negated");
    if (!options_.invert_contrast) return;
    findings_.warnings.emplace_back(
        "the contrast is taken from the images, so --invert_contrast makes the map's protein negative: leave it out");
  }

  void tell_assumed_contrast() {
    const auto is_open = [](const metadata::TablePart& table) { return table.format->takes_missing_values; };
    if (std::ranges::none_of(set_.tables(), is_open)) return;
    findings_.notices.emplace_back(
        options_.invert_contrast
            ? "neither the table nor the images tell the contrast, and --invert_contrast takes the particles to be "
              "light"
            : "neither the table nor the images tell the contrast, so the particles are taken to be dark, as cisTEM "
              "cuts them out: if the map's protein is negative, give --invert_contrast");
  }

  void set_icosahedral_axes(trial::Sample* sample) {
    choices_.icosahedral_setting = choose_icosahedral_setting(sample, options_, findings_, observer_);
    options_.symmetry = with_icosahedral_setting(options_.symmetry, choices_.icosahedral_setting);
    group_ = point_group(options_.symmetry).value_or(group_);
  }

  void try_symmetry(const Specimen& specimen, bool is_largest_class, bool images_fit) {
    trial::Presence presence = trial::Presence::unknown;
    if (images_fit && specimen.sample.size() >= trial::kLeastImages) {
      if (is_icosahedral_setting_open(set_, options_)) set_icosahedral_axes(&specimen.sample);
      if (group_.size() > 1) presence = judge_symmetry(specimen, group_, set_, options_, findings_, observer_).presence;
      const bool could_gain = !options_.recenter_angstrom && options_.given_halves.empty();
      if (is_largest_class && presence != trial::Presence::absent && could_gain) {
        look_for_forgotten_symmetry(specimen, group_, *set_.format, findings_);
      }
    }
    if (is_largest_class && presence == trial::Presence::unknown && are_dihedral_axes_open(set_, options_)) {
      findings_.objections.push_back(
          {Check::symmetry,
           fmt::format("cryoSPARC puts the two-fold axis of {} on y and other programs on x, the first table's is used "
                       "for all, and the images cannot tell if {} have it there: align the tables to one reference",
                       options_.symmetry, specimen.name)});
    }
  }

  const ProjectionSet& set_;
  const Selection& selection_;
  Options options_;  ///< With the axes of --sym i, once they are chosen.
  const Plan& plan_;
  Observer& observer_;
  PixelReader reader_;
  trial::Group group_;
  Findings findings_;
  Choices choices_;
};

/// Collective. Every rank gets the writer's.
Choices share(const Choices& own, engine::Ranks& ranks) {
  std::array<std::size_t, 5> values{static_cast<std::size_t>(own.icosahedral_setting), own.signs.odd_reversed[0],
                                    own.signs.odd_reversed[1], own.signs.negative_curvature,
                                    own.particles_are_light.value_or(false)};
  if (!ranks.is_writer()) values.fill(std::numeric_limits<std::size_t>::max());
  ranks.take_least(values);
  return {static_cast<int>(values[0]), {{values[1] != 0, values[2] != 0}, values[3] != 0}, values[4] != 0};
}

}  // namespace

Findings run_trial(ProjectionSet& set, Selection& selection, Options& options, Plan& plan, Observer& observer,
                   engine::Ranks& ranks) {
  options = with_axes_of(set, std::move(options));
  std::pair<Findings, Choices> outcome;
  if (ranks.is_writer()) {
    outcome = Error::about(Subject::images, [&] { return Trial(set, selection, options, plan, observer).run(); });
    malloc_trim(0);  // The memory plan does not count on what the threads' heaps would keep.
  }
  const Choices choices = share(outcome.second, ranks);
  if (choices.particles_are_light.value_or(false)) metadata::take_particles_as_light(set);
  const bool changes_signs = apply_signs(choices.signs, set, selection, options);
  if (choices.icosahedral_setting != 0) {
    options.symmetry = with_icosahedral_setting(options.symmetry, choices.icosahedral_setting);
  }
  if (changes_signs || choices.icosahedral_setting != 0) plan = make_plan(set, options, ranks);
  return std::move(outcome.first);
}

}  // namespace recfourier
