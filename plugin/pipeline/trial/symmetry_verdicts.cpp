#include "plugin/pipeline/trial/symmetry_verdicts.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>
#include <vector>

#include "recfourier/core/text.hpp"

namespace recfourier {
namespace {

using metadata::ProjectionSet;
using trial::Group;
using trial::Presence;
using trial::SymmetryVerdict;

constexpr int kLargestFoldTried = 24;

/// The groups that are looked for, each with the way to ask for it.
struct Candidates {
  explicit Candidates(const metadata::Format& format) {
    const DihedralAxis axis = format.dihedral_axis;
    const auto add_named = [&](const std::string& name) {
      settings.push_back("--sym " + name);
      groups.push_back(point_group(name, axis).value_or(Group{}));
    };
    for (const char* name : {"i1", "i2", "i3", "i4", "o"}) add_named(name);
    if (format.names_first_axes) add_named("t1");
    add_named(format.names_first_axes ? "t2" : "t");
    for (int fold = 2; fold <= kLargestFoldTried; ++fold) {
      add_named(fmt::format("c{}", fold));
      add_named(fmt::format("d{}", fold));
      add_turned_dihedral(fold, fold % 2 == 0 ? 90.0 / fold : axis == DihedralAxis::x ? 90 : 0);
    }
  }

  /// Its two-fold axes lie between those of the group's name.
  void add_turned_dihedral(int fold, double angle_deg) {
    const std::string turn = fmt::format("rot_axis {} 0 0 1", fold);
    const std::string flip = fmt::format(
        "rot_axis 2 {:.9g} {:.9g} 0", angle_deg == 90 ? 0 : std::cos(radians(angle_deg)), std::sin(radians(angle_deg)));
    const std::string place = angle_deg == 0    ? "on x"
                              : angle_deg == 90 ? "on y"
                                                : fmt::format("{:g}° from x", angle_deg);
    settings.push_back(
        fmt::format("d{} with a two-fold {} (a --sym file with the lines \"{}\" and \"{}\")", fold, place, turn, flip));
    groups.push_back(parse_symmetry(fmt::format("{}\n{}", turn, flip), ""));
  }

  std::vector<std::string> settings;
  std::vector<Group> groups;
};

std::string group_name(const Options& options) {
  return names_symmetry_file(options) ? "" : lower_case(options.symmetry);
}

template <class Holds>
bool any_format(const ProjectionSet& set, const Holds& holds) {
  return std::ranges::any_of(set.tables(), [&](const metadata::TablePart& table) { return holds(*table.format); });
}

/// A map that is cropped, or centred on a part of the particle, may be meant for that part alone.
std::vector<double> window_radii_angstrom(const trial::Sample& sample, const Options& options) {
  std::vector<double> radii;
  if (options.crop > 0 && options.crop < sample.plan().map_box()) {
    radii.push_back(options.crop * sample.plan().voxel_angstrom() / 2);
  }
  if (options.recenter_angstrom) radii.insert(radii.end(), {sample.width_angstrom() / 4, sample.width_angstrom() / 8});
  return radii;
}

std::string figure(trial::Agreement agreement) {
  return fmt::format("{:.2f} ± {:.2f}", agreement.value, agreement.error);
}

}  // namespace

bool is_icosahedral_setting_open(const ProjectionSet& set, const Options& options) {
  const std::string name = group_name(options);
  return (name == "i" || name == "ih") &&
         any_format(set, [](const metadata::Format& format) { return !format.states_icosahedral_axes; });
}

std::string with_icosahedral_setting(const std::string& symmetry, int setting) {
  return fmt::format("i{}{}", setting, lower_case(symmetry).substr(1));
}

int choose_icosahedral_setting(trial::Sample* sample, const Options& options, Findings& findings, Observer& observer) {
  std::array<SymmetryVerdict, 2> verdicts{};
  if (sample != nullptr) {
    trial::SymmetryTrial trial(*sample);
    verdicts = {trial.judge(point_group("i1").value_or(Group{}), observer),
                trial.judge(point_group("i2").value_or(Group{}), observer)};
  }
  const auto [one, two] = verdicts;
  if (one.presence == Presence::unknown && two.presence == Presence::unknown) {
    findings.objections.push_back(
        {Check::symmetry,
         fmt::format("--sym {} is taken as i2, but cryoSPARC's poses may be for i1, and the images cannot tell: give "
                     "--sym i1 or --sym i2, as in the refinement",
                     options.symmetry)});
    return 2;
  }
  const auto merit = [](const SymmetryVerdict& verdict) {
    return std::pair{verdict.presence != Presence::absent, verdict.worst.value};
  };
  const int setting = merit(one) > merit(two) ? 1 : 2;
  findings.facts.emplace_back("Axes", fmt::format("those of i{}, which the images fit better (i1 {}, i2 {})", setting,
                                                  figure(one.worst), figure(two.worst)));
  return setting;
}

bool are_dihedral_axes_open(const ProjectionSet& set, const Options& options) {
  // A group of even fold has a two-fold axis on both x and y.
  const std::string name = group_name(options);
  const std::size_t last_digit = name.find_last_of("0123456789");
  return name.starts_with('d') && last_digit != std::string::npos && (name[last_digit] - '0') % 2 == 1 &&
         any_format(set,
                    [&](const metadata::Format& format) { return format.dihedral_axis != set.format->dihedral_axis; });
}

SymmetryVerdict judge_symmetry(const Specimen& specimen, const Group& given, const ProjectionSet& set,
                               const Options& options, Findings& findings, Observer& observer) {
  trial::SymmetryTrial trial(specimen.sample);
  SymmetryVerdict verdict = trial.judge(given, observer);
  for (const double radius_angstrom : window_radii_angstrom(specimen.sample, options)) {
    if (verdict.presence == Presence::present || verdict.presence == Presence::unknown) break;
    trial::Sample inner = specimen.within(radius_angstrom);
    const SymmetryVerdict of_centre = trial::SymmetryTrial(inner).judge(given, observer);
    if (of_centre.presence == Presence::present) verdict = of_centre;
  }

  if (verdict.worst.is_known()) {
    findings.facts.emplace_back("Agreement", fmt::format("{} between {} and their symmetry (1 is perfect)",
                                                         figure(verdict.worst), specimen.name));
  }
  if (verdict.presence == Presence::partial) {
    findings.notices.push_back(fmt::format(
        "{} have the symmetry of --sym {} only in part (an agreement of {}), and what breaks it is averaged",
        specimen.name, options.symmetry, figure(verdict.worst)));
  }
  if (verdict.presence != Presence::absent) return verdict;
  std::string text = fmt::format("{} do not have the symmetry of --sym {} (an agreement of {}, where 1 is perfect)",
                                 specimen.name, options.symmetry, figure(verdict.worst));
  // The search takes longer than the verdict, and someone who has overruled that wants no other group.
  if (!options.allowed.has(Check::symmetry)) {
    const Candidates candidates(*set.format);
    const std::optional<std::size_t> found = trial.largest_present(candidates.groups);
    text += fmt::format(": {} fits them", found ? candidates.settings[*found] : "--sym c1");
  }
  if (options.recenter_angstrom) {
    text +=
        ". The symmetry is applied about the point of --recenter: for a sub-particle, give a symmetry-expanded table, "
        "and only the symmetry that it has";
  }
  if (are_dihedral_axes_open(set, options)) {
    text += ". cryoSPARC puts the two-fold axis on y and other programs on x, so align the tables to one reference";
  }
  findings.objections.push_back({Check::symmetry, std::move(text)});
  return verdict;
}

void look_for_forgotten_symmetry(const Specimen& specimen, const Group& given, const metadata::Format& format,
                                 Findings& findings) {
  Candidates candidates(format);
  const std::vector<bool> is_likely = trial::views_fill_one_unit(specimen.sample.entries(), candidates.groups, given);
  std::vector<std::size_t> places;
  std::vector<Group> groups;
  for (std::size_t i = 0; i < is_likely.size(); ++i) {
    if (!is_likely[i]) continue;
    places.push_back(i);
    groups.push_back(std::move(candidates.groups[i]));
  }
  if (groups.empty()) return;
  const std::optional<std::size_t> found = trial::SymmetryTrial(specimen.sample).largest_present(groups);
  if (!found) return;
  findings.warnings.push_back(
      fmt::format("{} have more symmetry than is applied, and their views lie in one asymmetric unit, as after a "
                  "refinement with it: {} gives a better map",
                  specimen.name, candidates.settings[places[*found]]));
}

}  // namespace recfourier
