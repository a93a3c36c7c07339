#include "recfourier/plugin/option_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <optional>

#include "plugin/option_values.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using Values = OptionValues;
/// An option's values, or nothing if it is off.
using Shown = std::optional<std::vector<std::string>>;

/// An option, how it sets Options, and the reverse. One that has no effect shows nothing.
struct Entry {
  OptionSpec spec;
  void (*set)(Options&, const Values&);
  Shown (*show)(const Options&) = [](const Options&) { return Shown{}; };
};

// In the order of their enumerators.
constexpr std::array<std::string_view, 2> kMethods{"least_squares", "xmipp"};
constexpr std::array<std::string_view, 2> kEwaldSigns{"positive", "negative"};
constexpr std::array<std::string_view, 3> kOddAberrations{"on", "off", "reversed"};

template <class... T>
Shown shown_if(bool on, const T&... values) {
  if (!on) return std::nullopt;
  return std::vector<std::string>{fmt::format("{}", values)...};
}

template <bool Options::*member>
Entry flag(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values&) { o.*member = true; },
          [](const Options& o) { return shown_if(o.*member); }};
}

template <std::string Options::*member>
Entry text(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.*member = v.text(); },
          [](const Options& o) { return shown_if(!(o.*member).empty(), o.*member); }};
}

/// A positive whole number, where 0 stands for an option that was not given.
template <auto member>
Entry count(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.*member = v.positive_integer(); },
          [](const Options& o) { return shown_if(o.*member != 0, o.*member); }};
}

template <CtfMode mode>
Entry ctf_mode(OptionSpec spec) {
  return {std::move(spec),
          [](Options& o, const Values&) {
            if (o.ctf != CtfMode::none) throw UsageError("--ctf and --useCTF exclude each other");
            o.ctf = mode;
          },
          [](const Options& o) { return shown_if(o.ctf == mode); }};
}

OptionValue path(std::string_view name, std::string_view fallback = {}) { return {name, ValueType::path, fallback}; }
OptionValue word(std::string_view name, std::string_view fallback = {}) { return {name, ValueType::text, fallback}; }
OptionValue real(std::string_view name, std::string_view fallback = {}) { return {name, ValueType::real, fallback}; }
OptionValue whole(std::string_view name, std::string_view fallback = {}) {
  return {name, ValueType::integer, fallback};
}

std::vector<Entry> input_entries(Personality personality) {
  constexpr std::string_view kSection = "Input";
  return {
      text<&Options::input>({"-i",
                             kSection,
                             {path("TABLE")},
                             "The particles: Xmipp .xmd, RELION .star or optimisation set, or cryoSPARC .cs.",
                             "--input"}),
      text<&Options::datadir>({"--datadir", kSection, {path("DIR")}, "Look for the image files here first."}),
      text<&Options::passthrough>(
          {"--passthrough", kSection, {path("FILE")}, "A second .cs file, joined to the table on uid."}),
      {{"--sampling",
        kSection,
        {real("ANGSTROM", is_xmipp(personality) ? "1" : "")},
        "The images' pixel size. Default: the table's, else that of the stack's header."},
       [](Options& o, const Values& v) { o.sampling_angstrom = v.real(); },
       [](const Options& o) { return shown_if(o.sampling_angstrom.has_value(), o.sampling_angstrom.value_or(0)); }},
      flag<&Options::use_weights>({"--weight", kSection, {}, "Weight each image by the table's weight column."}),
      count<&Options::subset>({"--subset", kSection, {whole("HALF")}, "Use only half 1 or half 2 of the particles."}),
      {{"--class",
        kSection,
        {word("N")},
        "Use only class N, counted from 1. With 'all', write MAP_class001.EXT and so on, one for each class."},
       [](Options& o, const Values& v) { o.class_number = v.text() == "all" ? kAllClasses : v.positive_integer(); },
       [](const Options& o) {
         return o.class_number == kAllClasses ? shown_if(true, "all") : shown_if(o.class_number != 0, o.class_number);
       }},
      flag<&Options::invert_contrast>({"--invert_contrast", kSection, {}, "Multiply the images by -1."}),
  };
}

template <std::string metadata::TiltOptions::*member>
Entry project_file(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.tilts.*member = v.text(); },
          [](const Options& o) { return shown_if(!(o.tilts.*member).empty(), o.tilts.*member); }};
}

template <std::optional<double> metadata::TiltOptions::*member>
Entry tilt_limit(OptionSpec spec) {
  return {std::move(spec), [](Options& o, const Values& v) { o.tilts.*member = v.real(); },
          [](const Options& o) { return shown_if((o.tilts.*member).has_value(), (o.tilts.*member).value_or(0)); }};
}

std::vector<Entry> tilt_entries(Personality /*personality*/) {
  using metadata::TiltOptions;
  constexpr std::string_view kSection = "Tilt series";
  return {
      project_file<&TiltOptions::tomograms>(
          {"--tomograms",
           kSection,
           {path("FILE")},
           "The tomograms of the particles in -i. An optimisation set names its own."}),
      project_file<&TiltOptions::trajectories>(
          {"--trajectories", kSection, {path("FILE")}, "The particles' motion. An optimisation set names its own."}),
      {{"--particle_box", kSection, {whole("N")}, "Cut the particles out of the tilt images, for a map of this box."},
       [](Options& o, const Values& v) { o.tilts.box_px = v.positive_integer(); },
       [](const Options& o) { return shown_if(o.tilts.box_px != 0, o.tilts.box_px); }},
      {{"--bin", kSection, {real("X")}, "A voxel is X pixels of the tilt images, for any X from 1. Default: 1."},
       [](Options& o, const Values& v) {
         o.tilts.bin = v.real();
         if (o.tilts.bin == 0) v.refuse(0, "a number from 1");
       },
       [](const Options& o) { return shown_if(o.tilts.bin != 0, o.tilts.bin); }},
      {{"--tomo_hand", kSection, {whole("SIGN")}, "1 or -1: how the defocus changes with depth. Default: rlnTomoHand."},
       [](Options& o, const Values& v) {
         o.tilts.hand = v.integer();
         if (o.tilts.hand == 0) v.refuse(0, "1 or -1");
       },
       [](const Options& o) { return shown_if(o.tilts.hand != 0, o.tilts.hand); }},
      tilt_limit<&TiltOptions::max_tilt_deg>(
          {"--max_tilt", kSection, {real("DEGREES")}, "Leave out the tilts beyond this angle."}),
      tilt_limit<&TiltOptions::max_dose_per_angstrom2>(
          {"--max_dose",
           kSection,
           {real("X")},
           "Leave out the tilts taken after more than X electrons per square angstrom."}),
  };
}

std::vector<Entry> output_entries(Personality personality) {
  constexpr std::string_view kSection = "Output";
  return {
      text<&Options::output>(
          {"-o",
           kSection,
           {path("MAP", is_xmipp(personality) ? "rec_fourier.vol" : "rec_fourier.h5")},
           is_xmipp(personality)
               ? "The map: HDF5 (.h5, .hdf), MRC (.mrc, .map) or SPIDER (.vol, .spi). Default: rec_fourier.vol."
               : "The map: HDF5 (.h5, .hdf), MRC (.mrc, .map) or SPIDER (.vol, .spi). Default: rec_fourier.h5.",
           "--output"}),
      count<&Options::box>(
          {"--box", kSection, {whole("N")}, "Make a smaller map of the same field of view, N voxels a side."}),
      flag<&Options::half_maps>(
          {"--half_maps",
           kSection,
           {},
           "Also write MAP_half1.EXT, MAP_half2.EXT and MAP_fsc.star, and print the resolution at FSC 0.143."}),
      flag<&Options::regularize>(
          {"--regularize", kSection, {}, "Wiener-filter the full map by the half maps' FSC. Implies --half_maps."}),
      text<&Options::prepare_fsc>(
          {"--prepare_fsc",
           kSection,
           {path("ROOT")},
           "Also write ROOT_1_recons.vol and ROOT_2_recons.vol from the first and second half of the rows."}),
      text<&Options::report>(
          {"--report", kSection, {path("FILE")}, "Write an HTML page with slices, FSC, views, options and timings."}),
      text<&Options::timings>({"--timings", kSection, {path("FILE")}, "Write the time of each stage as JSON."}),
      text<&Options::save_sums>(
          {"--save_sums", kSection, {path("FILE")}, "Also write the sums as HDF5, for the merge command."}),
  };
}

std::vector<Entry> validation_entries(Personality /*personality*/) {
  constexpr std::string_view kSection = "Validation";
  return {
      flag<&Options::validate>(
          {"--validate",
           kSection,
           {},
           "Also write a mask, the sharpened map and the files for EMDB and RELION, and print the corrected "
           "resolution, the B factor and the anisotropy. Implies --half_maps. Each option below implies it."}),
      text<&Options::mask>({"--mask",
                            kSection,
                            {path("FILE")},
                            "A mask from 0 to 1, of the map's box and voxel. Default: an automatic one."}),
      {{"--b_factor",
        kSection,
        {real("X")},
        "The B factor to apply, in square angstroms. A negative one sharpens. Default: fitted."},
       [](Options& o, const Values& v) { o.b_factor_angstrom_sq = v.real(); },
       [](const Options& o) {
         return shown_if(o.b_factor_angstrom_sq.has_value(), o.b_factor_angstrom_sq.value_or(0));
       }},
      {{"--mtf",
        kSection,
        {path("FILE"), real("PIXEL", "0")},
        "Divide the sharpened map by the detector's MTF, from a STAR file of RELION's. PIXEL is the detector's, in "
        "angstroms. The default, 0, is the images' pixel."},
       [](Options& o, const Values& v) {
         o.mtf = v.text();
         o.detector_pixel_angstrom = v.real(1);
       },
       [](const Options& o) { return shown_if(!o.mtf.empty(), o.mtf, o.detector_pixel_angstrom); }},
      {{"--local_resolution",
        kSection,
        {real("SPACING", "25")},
        "Also write MAP_locres.EXT, from windows SPACING angstroms apart. Default: 25."},
       [](Options& o, const Values& v) { o.local_spacing_angstrom = v.real(); },
       [](const Options& o) {
         return shown_if(o.local_spacing_angstrom.has_value(), o.local_spacing_angstrom.value_or(0));
       }},
      flag<&Options::reslog>(
          {"--reslog",
           kSection,
           {},
           "Also find the resolution of four smaller subsets in the same pass, and the B factor that it follows."}),
  };
}

std::vector<Entry> method_entries(Personality personality) {
  constexpr std::string_view kSection = "Reconstruction";
  return {
      text<&Options::symmetry>({"--sym",
                                kSection,
                                {word("GROUP", "c1")},
                                "A point group (c7, d2, t, o, i1, i2, ...) or an Xmipp symmetry file. Default: c1."}),
      {{"--helix",
        kSection,
        {real("TWIST"), real("RISE"), whole("COUNT")},
        "Helical symmetry along z: the twist in degrees, the rise in angstroms, and the number of asymmetric units."},
       [](Options& o, const Values& v) {
         o.helix = Helix{v.real(0), v.real(1), v.positive_integer(2)};
       },
       [](const Options& o) {
         return o.helix ? shown_if(true, o.helix->twist_deg, o.helix->rise_angstrom, o.helix->count) : Shown{};
       }},
      {{"--method",
        kSection,
        {word("NAME")},
        is_xmipp(personality) ? "xmipp (the default) for the maps that Xmipp makes, or least_squares."
                              : "least_squares (the default), or xmipp for the maps that Xmipp makes."},
       [](Options& o, const Values& v) { o.method = static_cast<Method>(v.choice(kMethods)); },
       [](const Options& o) { return shown_if(true, kMethods.at(static_cast<std::size_t>(o.method))); }},
      {{"--refine",
        kSection,
        {whole("N")},
        "The most steps that the solver takes. It stops when the map has converged. Default: 20."},
       [](Options& o, const Values& v) { o.refine_steps = v.integer(); },
       [](const Options& o) { return shown_if(o.refine_steps.has_value(), o.refine_steps.value_or(0)); }},
      {{"--padding",
        kSection,
        {real("PROJ", "2"), real("VOL", "2")},
        "Padding factors of the images and of the grid. Default: 2 2."},
       [](Options& o, const Values& v) {
         o.image_padding = v.real(0);
         o.grid_padding = v.real(1);
       },
       [](const Options& o) { return shown_if(true, o.image_padding, o.grid_padding); }},
      {{"--max_resolution",
        kSection,
        {real("F", "0.5")},
        "The highest frequency, in cycles per pixel. The default is Nyquist, 0.5, and more counts as 0.5."},
       [](Options& o, const Values& v) { o.max_resolution_per_px = v.real(); },
       [](const Options& o) { return shown_if(true, o.max_resolution_per_px); }},
      {{"--blob",
        kSection,
        {real("RADIUS", "1.9"), whole("ORDER", "0"), real("ALPHA", "15")},
        "The Kaiser-Bessel window, of order 0 to 4. Default: 1.5 0 7 for least_squares, 1.9 0 15 for xmipp."},
       [](Options& o, const Values& v) {
         o.blob = BlobShape{v.real(0), v.integer(1), v.real(2)};
       },
       [](const Options& o) {
         return o.blob ? shown_if(true, o.blob->radius_voxels, o.blob->order, o.blob->alpha) : Shown{};
       }},
      flag<&Options::fast>(
          {"--fast", kSection, {}, "Insert at the nearest voxel and apply the blob once at the end. Less accurate."}),
  };
}

std::vector<Entry> ctf_entries(Personality /*personality*/) {
  constexpr std::string_view kSection = "CTF and optics";
  return {
      ctf_mode<CtfMode::weighted>(
          {"--ctf", kSection, {}, "Correct the CTF as RELION does, with beam tilt, Zernike terms and MTFs."}),
      ctf_mode<CtfMode::divided>({"--useCTF", kSection, {}, "Divide each image by its CTF, as Xmipp does."}),
      flag<&Options::phase_flipped>({"--phaseFlipped", kSection, {}, "The images' phases are already flipped."}),
      {{"--minCTF", kSection, {real("T", "0.01")}, "The smallest CTF that --useCTF divides by. Default: 0.01."},
       [](Options& o, const Values& v) { o.min_ctf = v.real(); },
       [](const Options& o) { return shown_if(o.min_ctf.has_value(), o.min_ctf.value_or(0)); }},
      {{"--odd_aberrations",
        kSection,
        {word("MODE")},
        "With --ctf: apply the table's beam tilt, coma and trefoil (on, the default), leave them out (off), or give "
        "them the opposite sign (reversed)."},
       [](Options& o, const Values& v) {
         o.odd_aberrations = static_cast<metadata::OddAberrations>(v.choice(kOddAberrations));
       },
       [](const Options& o) {
         return shown_if(o.odd_aberrations != metadata::OddAberrations::on,
                         kOddAberrations[static_cast<std::size_t>(o.odd_aberrations)]);
       }},
      {{"--ewald",
        kSection,
        {word("SIGN")},
        "Insert on the Ewald sphere, of positive or negative curvature. Implies --ctf."},
       [](Options& o, const Values& v) { o.ewald = v.choice(kEwaldSigns) == 0 ? Ewald::positive : Ewald::negative; },
       [](const Options& o) {
         return shown_if(o.ewald != Ewald::off, kEwaldSigns[o.ewald == Ewald::positive ? 0 : 1]);
       }},
      {{"--mask_diameter",
        kSection,
        {real("ANGSTROM")},
        "The particle's diameter, for --ewald. Default: the width of the box."},
       [](Options& o, const Values& v) {
         o.mask_diameter_angstrom = v.real();
         if (o.mask_diameter_angstrom <= 0) v.refuse(0, "a positive number");
       },
       [](const Options& o) { return shown_if(o.mask_diameter_angstrom != 0, o.mask_diameter_angstrom); }},
  };
}

void set_threads(Options& o, const Values& v) {
  v.positive_integer(1);
  // Xmipp's CUDA program takes any count below 1 for "all".
  const bool all = v.text() == "all" || (is_xmipp(o.personality) && v.integer() < 1);
  o.threads = all ? 0 : v.positive_integer();
}

Shown show_devices(const Options& o) {
  if (o.devices.empty()) return std::nullopt;
  std::vector<std::string> ids;
  ids.reserve(o.devices.size());
  for (const int id : o.devices) ids.push_back(std::to_string(id));
  return ids;
}

std::vector<Entry> machine_entries(Personality /*personality*/) {
  constexpr std::string_view kSection = "Running";
  return {
      {{"--backend",
        kSection,
        {word("NAME")},
        "gpu, cpu, reference (plain float64, slow) or auto, which takes a GPU if one works. Default: auto, and cpu "
        "under the names of Xmipp's CPU programs."},
       [](Options& o, const Values& v) { o.backend = static_cast<BackendChoice>(v.choice(kBackendNames)); },
       [](const Options& o) { return shown_if(true, name_of(o.backend)); }},
      {{"--device", kSection, {whole("ID", "0")}, "The GPUs that share the particles. Default: the first.", "", true},
       [](Options& o, const Values& v) {
         for (std::size_t i = 0; i < v.size(); ++i) o.devices.push_back(v.integer(i));
       },
       show_devices},
      {{"--thr",
        kSection,
        {word("THREADS", "all"), whole("ROWS", "1")},
        "Host threads. The default, all, is every CPU that the process may use. ROWS has no effect."},
       set_threads,
       [](const Options& o) { return o.threads == 0 ? shown_if(true, "all") : shown_if(true, o.threads); }},
      {{"--max_memory",
        kSection,
        {word("SIZE")},
        "Cap the backend's memory, such as 8G. Sums that do not fit take several passes. Default: what is free."},
       [](Options& o, const Values& v) { o.max_memory_bytes = v.bytes(); },
       [](const Options& o) { return shown_if(o.max_memory_bytes != 0, o.max_memory_bytes); }},
      count<&Options::buffer_images>(
          {"--bufferSize", kSection, {whole("N", "25")}, "Hold at most N images in host memory. Default: no cap."}),
      text<&Options::checkpoint>({"--checkpoint",
                                  kSection,
                                  {path("FILE")},
                                  "Save the state here at intervals and on SIGTERM. The same command resumes."}),
      {{"--checkpoint_interval", kSection, {real("SECONDS")}, "The time between checkpoints. Default: 600."},
       [](Options& o, const Values& v) { o.checkpoint_interval_seconds = v.real(); },
       [](const Options& o) {
         return shown_if(o.checkpoint_interval_seconds.has_value(), o.checkpoint_interval_seconds.value_or(0));
       }},
      flag<&Options::cross_check>(
          {"--cross_check",
           kSection,
           {},
           "First compare the backend with the reference on a sample of the particles, and fail if they differ."}),
      flag<&Options::strict>(
          {"--strict", kSection, {}, "End with status 1 at a warning, and leave earlier files as they are."}),
      {{"-v",
        kSection,
        {whole("LEVEL", "1")},
        "0: only errors, warnings, and figures that an option asks for. 1 (the default): also a summary, notices and "
        "progress. "
        "2: also timings.",
        "--verbose"},
       [](Options& o, const Values& v) { o.verbosity = v.integer(); },
       [](const Options& o) { return shown_if(o.verbosity != 1, o.verbosity); }},
  };
}

std::vector<Entry> xmipp_entries(Personality /*personality*/) {
  constexpr std::string_view kSection = "For Xmipp's command lines";
  return {
      {{"--fftOnGPU", kSection, {}, "No effect: the GPU always transforms the images."},
       [](Options&, const Values&) {}},
      {{"--iter", kSection, {whole("N", "1")}, "Only 1 is accepted. --refine takes its place."},
       [](Options&, const Values& v) {
         if (v.integer() != 1) {
           throw UsageError("--iter can only be 1: to refine the map, use --method least_squares with --refine N");
         }
       }},
      {{"--mpi_job_size", kSection, {whole("N", "1000")}, "No effect: the ranks share the particles evenly."},
       [](Options&, const Values& v) { v.integer(); }},
      count<&Options::gpus_per_node>(
          {"-gpusPerNode", kSection, {whole("G")}, "Under MPI, use the first G GPUs of each node. Default: all."}),
      count<&Options::threads_per_gpu>(
          {"-threadsPerGPU", kSection, {whole("T")}, "Host threads of each rank. Replaces --thr."}),
  };
}

std::vector<Entry> entries(Personality personality) {
  std::vector<Entry> all;
  for (const auto section : {input_entries, tilt_entries, output_entries, validation_entries, method_entries,
                             ctf_entries, machine_entries, xmipp_entries}) {
    for (Entry& entry : section(personality)) all.push_back(std::move(entry));
  }
  return all;
}

std::string shell_quoted(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:@%";
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::vector<OptionSpec> specs(const std::vector<Entry>& table) {
  std::vector<OptionSpec> all;
  all.reserve(table.size());
  for (const Entry& entry : table) all.push_back(entry.spec);
  return all;
}

}  // namespace

std::string_view OptionSpec::keyword() const {
  const std::string_view longest = alias.size() > name.size() ? alias : name;
  return longest.substr(longest.find_first_not_of('-'));
}

std::vector<OptionSpec> option_table(Personality personality) { return specs(entries(personality)); }

Options make_options(std::span<const Argument> arguments, Personality personality) {
  const std::vector<Entry> table = entries(personality);
  const std::vector<OptionSpec> known = specs(table);
  std::vector<bool> given(table.size());
  Options options = default_options(personality);
  for (const Argument& argument : arguments) {
    const OptionSpec& spec = find_option(known, argument.name);
    const auto index = static_cast<std::size_t>(&spec - known.data());
    if (given[index]) throw UsageError(fmt::format("{} is given twice", spec.name));
    given[index] = true;
    table[index].set(options, Values(spec, argument.values));
  }
  validate(options);
  return options;
}

bool validate_takes(std::string_view option) {
  constexpr auto kTaken = std::to_array<std::string_view>(
      {"-o", "--validate", "--mask", "--b_factor", "--mtf", "--local_resolution", "--sampling", "--helix", "--report",
       "--timings", "--thr", "--max_memory", "--strict", "-v", "-h"});
  return std::ranges::count(kTaken, option) > 0;
}

std::vector<Argument> to_arguments(const Options& options) {
  std::vector<Argument> arguments;
  for (const Entry& entry : entries(options.personality)) {
    if (!options.given_halves.empty() && !validate_takes(entry.spec.name)) continue;
    if (Shown values = entry.show(options)) arguments.push_back({std::string(entry.spec.name), std::move(*values)});
  }
  return arguments;
}

std::string to_command_line(std::span<const Argument> arguments) {
  std::string line;
  for (const Argument& argument : arguments) {
    line += fmt::format("{}{}", line.empty() ? "" : " ", argument.name);
    for (const std::string& value : argument.values) line += fmt::format(" {}", shell_quoted(value));
  }
  return line;
}

}  // namespace recfourier
