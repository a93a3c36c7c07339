#include "plugin/relion/translation.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "plugin/pipeline/stage_options.hpp"
#include "plugin/relion/known_options.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::relion {
namespace {

/// Scipion rounds the pixel size to three decimals.
constexpr double kSameSize = 1e-3;

bool corrects_ctf(const Line& line) {
  const bool declined = std::ranges::count(line.own_arguments(), "--no_ctf", &Argument::name) > 0;
  return line.has("--ctf") || line.has("--ewald") || (!line.job_folder().empty() && !declined);
}

void refuse_options(const Line& line) {
  for (const KnownOption& option : known_options()) {
    if (option.use != Use::refused || line.has_default(option.name)) continue;
    throw UsageError(fmt::format("{} is refused{}: {}", option.name,
                                 option.fallback.empty() ? "" : fmt::format(" unless it is {}", option.fallback),
                                 option.ours));
  }
  if (line.number("--maxres") == 0) throw UsageError("--maxres needs a resolution in angstroms, or -1 for Nyquist");
  if (line.has("--i") && line.has("--in_parts")) throw UsageError("--i and --in_parts both name the particles");
}

/// Those that do not depend on the table.
std::vector<Argument> arguments_of(const Line& line) {
  std::vector<Argument> arguments = line.own_arguments();
  const auto add = [&](bool wanted, std::string name, std::vector<std::string> values = {}) {
    if (wanted) arguments.push_back({std::move(name), std::move(values)});
  };
  const auto is_missing = [&](std::string_view name) {
    return std::ranges::count(arguments, name, &Argument::name) == 0;
  };
  using Pair = std::pair<const char*, const char*>;
  for (const auto& [theirs, ours] : {Pair{"--i", "-i"},
                                     {"--in_parts", "-i"},
                                     {"--in_mask", "--mask"},
                                     {"--j", "--thr"},
                                     {"--sym", "--sym"},
                                     {"--img", "--datadir"},
                                     {"--fsc", "--fsc"}}) {
    add(line.has(theirs) && !line.text(theirs).empty(), ours, {line.text(theirs)});
  }
  add(line.has("--o"), "-o", {output_of(line)});
  add(line.has("--verb"), "-v", {line.number("--verb") > 0 ? "1" : "0"});
  add(line.has("--pad"), "--padding", {"2", line.text("--pad")});
  add(line.number("--subset") == 1 || line.number("--subset") == 2, "--subset", {line.text("--subset")});
  add(line.number("--class") > 0, "--class", {line.text("--class")});
  add(corrects_ctf(line), "--ctf");
  add(corrects_ctf(line) && line.has("--ctf_phase_flipped"), "--phaseFlipped");
  for (const char* same : {"--only_flip_phases", "--ctf_intact_first_peak"}) add(line.has(same), same);
  add(line.has("--ewald"), "--ewald", {line.has("--reverse_curvature") ? "negative" : "positive"});
  add(line.number("--mask_diameter") > 0, "--mask_diameter", {line.text("--mask_diameter")});
  add(line.number("--nr_helical_asu") > 1, "--helix",
      {line.text("--helical_twist"), line.text("--helical_rise"), line.text("--nr_helical_asu")});
  add(line.has("--fom_weighting"), "--weight");
  if (const std::string folder = line.job_folder(); !folder.empty()) {
    add(is_missing("--validate"), "--validate");
    add(is_missing("--report"), "--report", {folder + "report.html"});
  }
  if (is_missing("-i")) {
    throw UsageError(line.job_folder().empty() ? "no table of particles is given: use --i TABLE"
                                               : "the job has no input particles (--in_parts)");
  }
  return arguments;
}

void remark_on_line(const Line& line, const Options& options, Observer& observer) {
  for (const std::string& warning : line.warnings()) observer.warning(warning);
  const auto note = [&](bool idle, std::string_view option, std::string_view why) {
    if (idle && !line.has_default(option)) observer.notice(fmt::format("{} has no effect{}", option, why));
  };
  for (const KnownOption& option : known_options()) {
    note(option.use == Use::noticed, option.name, fmt::format(": {}", option.ours));
  }
  for (const char* option : {"--in_3dref", "--in_coords", "--in_mics", "--in_movies"}) {
    note(true, option, fmt::format(": {}", find_known(option)->ours));
  }
  note(!corrects_ctf(line), "--ctf_phase_flipped", " without --ctf");
  note(!line.has("--ewald"), "--reverse_curvature", " without --ewald");
  for (const char* option : {"--helical_twist", "--helical_rise"}) {
    note(!options.helix, option, " unless --nr_helical_asu is above 1");
  }
  if (io::extension_of(options.output) == "map") {
    observer.notice(fmt::format("{} is written as MRC, where RELION would write SPIDER", options.output));
  }
}

/// --angpix is the images' pixel only if their table states none.
metadata::ProjectionSet read_table(const Line& line, Options& options) {
  const double voxel_angstrom = line.number("--angpix");
  if (voxel_angstrom <= 0 || options.sampling_angstrom) return read_tables(options);
  metadata::ProjectionSet set = metadata::inspect_projection_set(options.input, read_options(options));
  if (set.pixel_source == metadata::PixelSource::table) {
    if (set.problem_count > 0) throw Error(Subject::table, metadata::problem_summary(set));
    return set;
  }
  options.sampling_angstrom = voxel_angstrom;
  return read_tables(options);
}

/// --angpix resamples, --newbox crops or pads, and --maxres counts in the shells of that box.
void size_map(const Line& line, const metadata::ProjectionSet& set, Options& options) {
  const Optics& images = set.optics.at(0);
  const double width_angstrom = images.box_px * images.pixel_angstrom;
  const int box = set.tilts.map_box > 0 ? set.tilts.map_box : images.box_px;
  const double own_angstrom = width_angstrom / box;
  const double voxel_angstrom = line.number("--angpix") > 0 ? line.number("--angpix") : own_angstrom;
  const double new_box = line.number("--newbox") > 0 ? line.number("--newbox") : box;
  const auto set_once = [](auto& ours, auto value, std::string_view both) {
    if (ours != std::remove_cvref_t<decltype(ours)>{}) throw UsageError(fmt::format("{} exclude each other", both));
    ours = value;
  };

  const double sampled_box = std::round(width_angstrom / voxel_angstrom);
  if (std::abs(sampled_box * voxel_angstrom / width_angstrom - 1) > kSameSize || sampled_box > box) {
    throw UsageError(fmt::format(
        "--angpix {} would resample the table's {:.6g} Å, which needs a voxel that is no finer and that divides the "
        "box's {:.6g} Å evenly. To relabel the map with a calibrated size, use --voxel_size instead",
        voxel_angstrom, own_angstrom, width_angstrom));
  }
  if (sampled_box != box) set_once(options.box, static_cast<int>(sampled_box), "--angpix and --box");
  if (sampled_box != new_box) set_once(options.crop, static_cast<int>(new_box), "--newbox and --crop");
  // Scipion always gives --angpix, so the user's --voxel_size wins.
  if (line.number("--angpix") > 0 && !options.voxel_size_angstrom &&
      options.box == (sampled_box == box ? 0 : sampled_box)) {
    options.voxel_size_angstrom = voxel_angstrom;
  }
  options.density_scale = std::pow(new_box / box, 2) * std::pow(box / sampled_box, 3);

  if (const double limit_angstrom = line.number("--maxres"); limit_angstrom > 0) {
    const double shell = std::min(std::ceil(new_box * voxel_angstrom / limit_angstrom), new_box / 2);
    options.max_resolution_per_px =
        std::min(highest_frequency_per_px(options, images), shell * sampled_box / (new_box * images.box_px));
  }
  check_options(options);
}

/// RELION never makes up for a missing column.
void check_columns(const metadata::ProjectionSet& set, const Options& options) {
  if (options.subset != 0 && !set.has_halves) {
    throw Error(fmt::format("--subset needs the column rlnRandomSubset, which {} lacks", set.table));
  }
  if (options.use_weights && !set.has_weights) {
    throw Error(fmt::format("--fom_weighting needs the column rlnParticleFigureOfMerit, which {} lacks", set.table));
  }
}

}  // namespace

std::string output_of(const Line& line) {
  if (const std::string folder = line.job_folder(); !folder.empty()) return folder + "map.mrc";
  const std::string name = line.text("--o");
  return name.empty() || std::filesystem::path(name).has_extension() ? name : name + ".spi";
}

Request translate(const Line& line) {
  line.check();
  refuse_options(line);
  Request request{.options = make_options(arguments_of(line), Personality::relion)};
  // RELION's Browse button shows no other name.
  if (!line.job_folder().empty()) request.options.postprocess_star = line.job_folder() + "postprocess.star";
  if (line.number("--class") == 0) request.options.conditions.emplace_back("rlnClassNumber=0");
  request.read_table = [&line](Options& options, Observer& observer) {
    remark_on_line(line, options, observer);
    metadata::ProjectionSet set = read_table(line, options);
    check_columns(set, options);
    size_map(line, set, options);
    return set;
  };
  return request;
}

std::string help(std::string_view program) {
  std::string text = fmt::format(
      "Usage: {0} --i PARTICLES.star --o MAP.mrc [options]\n"
      "       {0} --o FOLDER/ --in_parts PARTICLES.star [--in_mask MASK.mrc] [--j THREADS] [options]\n\n"
      "This is reconstruct-fourier, with the command line of relion_reconstruct. The second form is an External job,\n"
      "which reconstructs with --ctf --validate. Options that only reconstruct-fourier has, such as --device, work "
      "too.\n",
      program);
  using Group = std::pair<Use, std::string_view>;
  for (const auto& [use, title] : {Group{Use::mapped, "As in RELION, and how reconstruct-fourier itself says it"},
                                   {Use::job_only, "In an External job"},
                                   {Use::idle, "Without effect"},
                                   {Use::noticed, "Without effect, and with a notice"},
                                   {Use::refused, "Refused, but for the default"}}) {
    text += fmt::format("\n{}:\n", title);
    for (const KnownOption& option : known_options()) {
      if (option.use != use) continue;
      const std::string fallback = option.fallback.empty() ? "" : fmt::format(" ({})", option.fallback);
      text += fmt::format("  {:<26}{}\n", std::string(option.name) + fallback, option.ours);
    }
  }
  return text +
         "\nExit status: 0 for success, 1 for an error, 2 if the pipeline aborted the job, 13 if it cannot be "
         "marked.\n";
}

}  // namespace recfourier::relion
