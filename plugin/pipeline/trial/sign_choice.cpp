#include "plugin/pipeline/trial/sign_choice.hpp"

#include <fmt/core.h>

#include <algorithm>

#include <functional>
#include <iterator>
#include <map>
#include <optional>
#include <utility>

#include "plugin/pipeline/stage_options.hpp"
#include "recfourier/analysis/trial/signs.hpp"

namespace recfourier {
namespace {

using metadata::OddAberrations;
using metadata::ProjectionSet;

/// The first is tried unasked, so it has to stay a small part of a run.
constexpr std::size_t kMostImagesForOddTerms = 4096;
constexpr std::size_t kMostImagesForCurvature = 131072;

bool has_odd_terms(const Optics& optics) {
  const auto is_set = [](double term) { return term != 0; };
  return std::ranges::any_of(optics.beam_tilt_mrad, is_set) || std::ranges::any_of(optics.odd_zernike_rad, is_set);
}

/// The optics groups that have odd terms whose sign is open, in the tables of one kind.
std::vector<bool> open_groups(const ProjectionSet& set, const Selection& selection, const Options& options,
                              bool is_confirmed) {
  const bool is_open = options.odd_aberrations == OddAberrations::automatic ||
                       (options.odd_aberrations == OddAberrations::by_format && !is_confirmed);
  if (!is_open || std::ranges::none_of(set.optics, has_odd_terms)) return {};
  const std::vector<metadata::TablePart> tables = set.tables();
  std::vector<bool> groups(set.optics.size());
  for (const Particle& particle : selection.particles) {
    if (tables[table_of(set, particle)].format->confirms_odd_sign == is_confirmed) groups[particle.optics] = true;
  }
  for (std::size_t i = 0; i < groups.size(); ++i) groups[i] = groups[i] && has_odd_terms(set.optics[i]);
  return std::ranges::count(groups, true) > 0 ? groups : std::vector<bool>{};
}

void reverse_odd_terms(std::vector<Optics>& optics, const std::vector<bool>& groups) {
  for (std::size_t i = 0; i < groups.size(); ++i) {
    if (!groups[i]) continue;
    for (double& term : optics[i].beam_tilt_mrad) term = 0 - term;
    for (double& term : optics[i].odd_zernike_rad) term = 0 - term;
  }
}

/// Of the map that gets the most of them.
std::vector<trial::Entry> entries_of_one_map(const ProjectionSet& set, const Selection& selection, std::size_t most,
                                             const std::function<bool(const Particle&)>& counts) {
  std::map<int, std::vector<trial::Entry>> of_class;
  for (const Draw& draw : draw_images(set, selection, most)) {
    std::ranges::copy_if(draw.entries, std::back_inserter(of_class[draw.class_number]), counts,
                         &trial::Entry::particle);
  }
  const auto largest = std::ranges::max_element(of_class, {}, [](const auto& entry) { return entry.second.size(); });
  largest->second.resize(std::min(most, largest->second.size()));
  return std::move(largest->second);
}

std::string choice_text(std::string_view chosen, std::string_view other, double sign, const trial::Lead& lead) {
  if (lead.error >= 1) return fmt::format("{}, since the images cannot tell", chosen);
  return fmt::format("{}, {} leads {} by {:.1f} ± {:.1f} % in {} images", chosen,
                     lead.is_clear() ? "which" : "since the images cannot tell: it", other, 100 * sign * lead.value,
                     100 * lead.error, lead.images);
}

}  // namespace

Signs choose_signs(const ProjectionSet& set, const Selection& selection, const Plan& plan, const Options& options,
                   Findings& findings, Observer& observer) {
  Signs signs;
  const PixelReader reader(set, plan);
  std::vector<Optics> optics = plan.optics();
  for (const bool is_confirmed : {false, true}) {
    const std::vector<bool> groups = open_groups(set, selection, options, is_confirmed);
    if (groups.empty()) continue;
    const auto counts = [&](const Particle& particle) { return groups[particle.optics]; };
    const trial::Lead lead =
        trial::compare_finely(plan, entries_of_one_map(set, selection, kMostImagesForOddTerms, counts),
                              std::cref(reader), {.odd_factor = -1}, {}, thread_count(options), observer);
    const bool is_reversed = lead.is_clear() ? lead.value > 0 : !is_confirmed;
    signs.odd_reversed.at(is_confirmed ? 1 : 0) = is_reversed;
    if (is_reversed) reverse_odd_terms(optics, groups);
    findings.facts.emplace_back("Sign", "--odd_aberrations " + (is_reversed ? choice_text("reversed", "on", 1, lead)
                                                                            : choice_text("on", "reversed", -1, lead)));
  }
  if (!options.choose_ewald_sign) return signs;

  std::vector<trial::Entry> entries =
      entries_of_one_map(set, selection, kMostImagesForCurvature, [](const Particle&) { return true; });
  undo_recentring(entries, plan, options);
  const trial::Lead lead = trial::compare_finely(Plan(plan.settings(), optics), std::move(entries), std::cref(reader),
                                                 {.curvature = -1}, {.curvature = 1}, thread_count(options), observer);
  signs.negative_curvature = lead.value > 0;
  findings.facts.emplace_back("Sign",
                              "--ewald " + (signs.negative_curvature ? choice_text("negative", "positive", 1, lead)
                                                                     : choice_text("positive", "negative", -1, lead)));
  if (!lead.is_clear()) {
    findings.notices.emplace_back(
        "the images cannot tell the sign of the Ewald sphere's curvature, so --ewald gains little or nothing here");
  }
  return signs;
}

bool apply_signs(const Signs& signs, ProjectionSet& set, Selection& selection, Options& options) {
  bool was_open = false;
  for (const bool is_confirmed : {false, true}) {
    const std::vector<bool> groups = open_groups(set, selection, options, is_confirmed);
    was_open = was_open || !groups.empty();
    if (signs.odd_reversed.at(is_confirmed ? 1 : 0)) reverse_odd_terms(set.optics, groups);
  }
  const bool is_reversed = signs.odd_reversed[0] || signs.odd_reversed[1];
  if (was_open) options.odd_aberrations = is_reversed ? OddAberrations::reversed : OddAberrations::on;

  options.choose_ewald_sign = false;
  if (!signs.negative_curvature) return is_reversed;
  // The defocus at the new centre depends on the sign.
  const std::optional<metadata::Recentring> former = recentring(options);
  options.ewald = Ewald::negative;
  if (!former) return true;
  const metadata::Recentring change{former->point_angstrom, -2 * former->depth_sign};
  for (Particle& particle : selection.particles) {
    Particle moved = particle;
    change.apply(set.optics[particle.optics], moved);
    particle.ctf = moved.ctf;
  }
  return true;
}

}  // namespace recfourier
