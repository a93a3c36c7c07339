#include "plugin/pipeline/summary.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <set>
#include <utility>

#include "plugin/pipeline/input/selection/tilt_series.hpp"
#include "plugin/pipeline/stage_options.hpp"

namespace recfourier {
namespace {

using metadata::PixelSource;
using metadata::ProjectionSet;

constexpr std::size_t kListed = 12;

std::string pixel_text(const ProjectionSet& set) {
  if (set.pixel_source == PixelSource::none) return "no pixel size stated";
  const std::string_view source = set.pixel_source == PixelSource::option  ? "--sampling"
                                  : set.pixel_source == PixelSource::table ? "the table"
                                                                           : "the stack's header";
  const auto [low, high] = std::ranges::minmax_element(set.optics, {}, &Optics::pixel_angstrom);
  if (low->pixel_angstrom == high->pixel_angstrom) {
    return fmt::format("{:g} Å a pixel (from {})", low->pixel_angstrom, source);
  }
  return fmt::format("{:g} to {:g} Å a pixel (from {})", low->pixel_angstrom, high->pixel_angstrom, source);
}

std::string optics_text(const Optics& optics, bool pixel_known) {
  std::vector<std::string> parts{optics.box_px > 0 ? fmt::format("box {}", optics.box_px) : "box unknown"};
  const auto add_if = [&](bool present, std::string text) {
    if (present) parts.push_back(std::move(text));
  };
  add_if(pixel_known, fmt::format("{:g} Å a pixel", optics.pixel_angstrom));
  add_if(optics.voltage_kv > 0, fmt::format("{:g} kV, Cs {:g} mm, amplitude contrast {:g}", optics.voltage_kv,
                                            optics.spherical_aberration_mm, optics.amplitude_contrast));
  add_if(optics.premultiplied, "premultiplied");
  add_if(optics.magnification != Optics{}.magnification, "anisotropic magnification");
  add_if(optics.beam_tilt_mrad != Optics{}.beam_tilt_mrad, "beam tilt");
  add_if(!optics.odd_zernike_rad.empty(), "odd Zernike terms");
  add_if(!optics.even_zernike_rad.empty(), "even Zernike terms");
  add_if(!optics.mtf.empty(), "MTF");
  return fmt::format("{}", fmt::join(parts, ", "));
}

std::string ctf_text(const Settings& settings) {
  if (settings.ctf == CtfMode::none) return "not corrected";
  std::string text = settings.ctf == CtfMode::weighted
                         ? "corrected, weighted by its square"
                         : fmt::format("divided out of each image, where it is above {:g}", settings.min_ctf);
  if (settings.only_flip_phases) text = "corrected in its sign alone";
  if (settings.intact_first_peak) text += ", from its first peak on";
  if (settings.phase_flipped) text += ", phases already flipped";
  if (settings.ewald != Ewald::off) {
    text += fmt::format(", {} Ewald curvature for a particle of {:g} Å",
                        settings.ewald == Ewald::positive ? "positive" : "negative", settings.mask_diameter_angstrom);
  }
  return text;
}

std::string method_text(const Plan& plan) {
  const Settings& settings = plan.settings();
  const BlobShape& blob = plan.blob().shape();
  std::string text = settings.method == Method::xmipp ? "xmipp"
                                                      : fmt::format("least_squares with at most {}",
                                                                    counted(settings.refine_steps, "refinement step"));
  text += fmt::format(", padding {:g} {:g}, blob {:g} {} {:g}", settings.image_padding, settings.grid_padding,
                      blob.radius_voxels, blob.order, blob.alpha);
  if (settings.fast) text += ", fast";
  if (settings.invert_contrast) text += ", contrast inverted";
  return text;
}

void remark_on_draw(const Selection& selection, const Options& options, Observer& observer) {
  if (selection.drawn_from == 0) return;
  if (std::cmp_less_equal(selection.drawn_from, options.random_count)) {
    return observer.notice(fmt::format("--random {} has no effect, since only {} are selected", options.random_count,
                                       counted(selection.drawn_from, "particle")));
  }
  if (!options.half_maps) return;
  std::ptrdiff_t excess = 0;
  for (std::size_t sum = 0; sum < selection.counts.size(); ++sum) {
    excess += (sum % 2 == 0 ? 1 : -1) * static_cast<std::ptrdiff_t>(selection.counts[sum]);
  }
  if (std::abs(excess) < 2) return;
  observer.notice(fmt::format(
      "half {} has too few particles for an even draw, so --random takes the rest from the other", excess > 0 ? 2 : 1));
}

/// Under another program's name, only its flags decide.
void remark_on_ctf(const ProjectionSet& set, const Options& options, Observer& observer) {
  if (options.personality == Personality::native) return;
  if (set.has_unapplied_ctf) {
    observer.notice(
        "the table has CTF values, which are not applied: give --ctf, unless the images are already corrected");
  }
  if (set.phase_flipped && !options.phase_flipped) {
    observer.notice("rlnCtfDataArePhaseFlipped is set, but under this name only an option decides that");
  }
}

}  // namespace

std::string counted(std::size_t count, std::string_view noun) {
  return fmt::format("{} {}{}", count, noun, count == 1 ? "" : "s");
}

Facts table_facts(const ProjectionSet& set) {
  Facts facts;
  for (const metadata::TablePart& table : set.tables()) {
    std::string text = fmt::format("{} ({}, {}", table.name, table.format->name, counted(table.row_count, "row"));
    if (table.disabled_count > 0) text += fmt::format(", {} disabled", table.disabled_count);
    if (table.unselected_count > 0) text += fmt::format(", {} not selected", table.unselected_count);
    facts.emplace_back("Table", text + ")");
  }
  if (set.optics.empty()) return facts;

  std::set<int> boxes;
  for (const Optics& optics : set.optics) boxes.insert(optics.box_px);
  boxes.erase(0);
  facts.emplace_back("Images", fmt::format("{}, box {}{}, {}, {}", counted(set.stacks.size(), "file"),
                                           fmt::join(boxes, " and "), boxes.empty() ? "unknown" : "", pixel_text(set),
                                           counted(set.optics.size(), "optics group")));
  for (const auto& fact : tilt_facts(set)) facts.push_back(fact);
  return facts;
}

Facts optics_facts(const ProjectionSet& set) {
  std::vector<std::size_t> counts(set.optics.size());
  std::vector<bool> is_counted(set.has_tilts() ? set.row_count + 1 : 0);
  for (const Particle& particle : set.particles) {
    if (set.has_tilts()) {
      if (is_counted[set.rows[particle.id].particle_row]) continue;
      is_counted[set.rows[particle.id].particle_row] = true;
    }
    if (particle.optics < counts.size()) ++counts[particle.optics];
  }
  Facts facts;
  for (std::size_t i = 0; i < std::min(counts.size(), kListed); ++i) {
    facts.emplace_back("Optics group", fmt::format("{}: {}", counted(counts[i], "particle"),
                                                   optics_text(set.optics[i], set.pixel_source != PixelSource::none)));
  }
  if (counts.size() > kListed) facts.emplace_back("", fmt::format("and {} more", counts.size() - kListed));
  return facts;
}

Facts selection_facts(const Selection& selection, const Options& options) {
  std::string used = fmt::format("{}", selection.particle_count());
  if (options.class_number > 0) used += fmt::format(" of class {}", options.class_number);
  if (options.subset != 0) used += fmt::format(" in half {}", options.subset);
  if (selection.drawn_from > 0) used += fmt::format(", drawn at random from {}", selection.drawn_from);
  if (const auto& point = options.recenter_angstrom)
    used += fmt::format(", centred on ({:g}) Å", fmt::join(*point, ", "));
  if (selection.weighted) used += ", weighted";
  if (selection.duplicates > 0) used += fmt::format(", without {} picked twice", selection.duplicates);
  if (selection.zero_weights > 0) used += fmt::format(", without {} of weight 0", selection.zero_weights);
  Facts facts{{"Particles", used}};

  const engine::SumLayout& layout = selection.layout;
  std::array<std::size_t, 2> halves{};
  std::vector<std::size_t> classes(layout.classes.size());
  for (std::size_t sum = 0; sum < selection.counts.size(); ++sum) {
    halves.at(sum % layout.halves) += selection.counts[sum];
    classes[sum / layout.halves] += selection.counts[sum];
  }
  if (layout.halves == 2) {
    const std::string_view origin = !options.prepare_fsc.empty() ? "the first and the last rows"
                                    : selection.by_filament      ? "split by filament"
                                    : selection.own_split        ? "split by image"
                                                                 : "the table's split";
    facts.emplace_back("Halves", fmt::format("{} and {} ({})", halves[0], halves[1], origin));
  }
  if (options.class_number == kAllClasses) {
    std::vector<std::string> parts;
    for (std::size_t i = 0; i < std::min(classes.size(), kListed); ++i) {
      parts.push_back(fmt::format("{} ({})", layout.classes[i], classes[i]));
    }
    if (classes.size() > kListed) parts.push_back(fmt::format("and {} more", classes.size() - kListed));
    facts.emplace_back("Classes", fmt::format("{}", fmt::join(parts, ", ")));
  }
  return facts;
}

Facts plan_facts(const Plan& plan, const std::string& symmetry_name) {
  const Settings& settings = plan.settings();
  std::string symmetry = counted(settings.operators.size(), "operator");
  if (!symmetry_name.empty()) symmetry = fmt::format("{} ({})", symmetry_name, symmetry);
  if (const auto& helix = settings.helix) {
    symmetry += fmt::format(", helix of {:g}° and {:g} Å over {}", helix->twist_deg, helix->rise_angstrom,
                            counted(helix->count, "unit"));
  }
  const double limit_angstrom = plan.voxel_angstrom() * plan.grid().size / plan.radius_voxels();
  return {{"Symmetry", symmetry},
          {"CTF", ctf_text(settings)},
          {"Method", method_text(plan)},
          {"Map", fmt::format("box {}, {:g} Å a voxel, frequencies up to {:.3g} Å", plan.map_box(),
                              plan.voxel_angstrom(), limit_angstrom)}};
}

std::string symmetry_name(const Options& options, const ProjectionSet& set) {
  if (names_symmetry_file(options)) return fmt::format("the file {}", options.symmetry);
  if (const std::string meant = with_axes_of(set, options).symmetry; meant != options.symmetry) return meant;
  const bool dihedral = options.symmetry.starts_with('d') || options.symmetry.starts_with('D');
  if (!dihedral) return options.symmetry;
  return options.symmetry +
         (set.format->dihedral_axis == DihedralAxis::x ? ", two-fold on x" : ", two-fold on y as in cryoSPARC");
}

void remark_on_table(const ProjectionSet& set, const Selection& selection, const Options& options, Observer& observer) {
  for (const std::string& line : set.notices) observer.notice(line);
  const auto shares_reference = [](const metadata::TablePart& table) { return table.format->refines_halves_together; };
  if ((options.half_maps || options.subset != 0) && std::ranges::any_of(set.tables(), shares_reference)) {
    observer.notice(
        "cisTEM and Frealign align both halves to one reference, so these halves were not refined apart: trust their "
        "FSC only at finer resolution than the refinement's limit");
  } else if (selection.own_split) {
    observer.notice(fmt::format(
        "{} has no half split, so {} images are split here; if their poses were refined together, the halves "
        "are not independent and their FSC is too optimistic",
        set.joined.empty() ? "the table" : "at least one table", set.joined.empty() ? "the" : "its"));
  }
  remark_on_ctf(set, options, observer);
  remark_on_draw(selection, options, observer);
  const auto is_slight = [](const Particle& particle) { return particle.weight < 0.01F; };
  if (options.method == Method::xmipp && std::ranges::all_of(selection.particles, is_slight) &&
      !selection.particles.empty()) {
    options.allowed.raise({Check::images,
                           "every weight is below 0.01, and --method xmipp drops the frequencies whose weights add up "
                           "to less than 0.001: "
                           "scale the weights up, or use --method least_squares"},
                          observer);
  }
  if (options.invert_contrast && !set.format->takes_missing_values &&
      std::ranges::all_of(set.stacks, [](const io::Stack& stack) { return stack.negated_from.has_value(); }) &&
      !set.stacks.empty()) {
    observer.notice(
        "blob/sign is +1, so the images are already negated, and --invert_contrast undoes that: leave it out, "
        "unless the map is then dark");
  }
  check_method_for_tilts(set, options, observer);
  for (const std::string& line : set.warnings) observer.warning(line);
  for (const std::string& line : selection.warnings) observer.warning(line);
  for (const std::string& line : selection.notices) observer.notice(line);
}

std::string to_line(const Facts::value_type& fact) { return fmt::format("{:<13}{}", fact.first, fact.second); }

}  // namespace recfourier
