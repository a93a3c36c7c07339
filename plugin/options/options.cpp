#include "recfourier/plugin/options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>

#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/engine/cpus.hpp"
#include "recfourier/metadata/row_choice.hpp"
#include "recfourier/metadata/symmetry_file.hpp"

namespace recfourier {
namespace {

constexpr int kMaxThreads = 4096;

void require(bool holds, const char* message) {
  if (!holds) throw UsageError(message);
}

/// Of normalized options.
Settings settings_without_symmetry(const Options& options) {
  Settings settings;
  settings.method = options.method;
  settings.image_padding = options.image_padding;
  settings.grid_padding = options.grid_padding;
  settings.max_resolution_per_px = options.max_resolution_per_px;
  settings.blob = options.blob;
  settings.fast = options.fast;
  settings.refine_steps = options.refine_steps.value_or(settings.refine_steps);
  settings.ctf = options.ctf;
  settings.phase_flipped = options.phase_flipped;
  settings.only_flip_phases = options.only_flip_phases;
  settings.intact_first_peak = options.intact_first_peak;
  settings.min_ctf = options.min_ctf.value_or(settings.min_ctf);
  settings.invert_contrast = options.invert_contrast;
  settings.helix = options.helix;
  settings.ewald = options.ewald;
  settings.mask_diameter_angstrom = options.ewald == Ewald::off ? 0 : options.mask_diameter_angstrom;
  settings.map_box = options.box;
  // Regridded sums need the solver, since their wider blob biases a plain division.
  const bool unrefined = settings.refine_steps == 0 || settings.grid_padding < kLeastPaddingToRefine;
  if (unrefined || options.backend == BackendChoice::reference) settings.copies = Copies::inserted;
  return settings;
}

void validate_selection(const Options& options) {
  require(options.subset >= 0 && options.subset <= 2, "--subset must be 1 or 2");
  require(options.class_number >= kAllClasses, "--class must be a number from 1, or all");
  require(options.subset == 0 || !options.half_maps,
          "--subset takes one half, but --half_maps, --regularize and --validate need both");
  require(options.random_count >= 0, "--random must be a number from 1");
  require(options.random_count != 1 || !options.half_maps, "--random 1 leaves too few particles for half maps");
  for (const std::string& text : options.conditions) [[maybe_unused]] const metadata::Condition checked(text);
  if (options.prepare_fsc.empty()) return;
  require(!options.half_maps,
          "--prepare_fsc splits the rows in its own way, so it excludes --half_maps, --regularize and --validate");
  require(options.class_number != kAllClasses, "--prepare_fsc names one pair of maps, so it excludes --class all");
}

void validate_form(const Options& options) {
  if (options.crop != 0 && (options.crop < limits::kMinBox || options.crop > limits::kMaxBox)) {
    throw UsageError(
        fmt::format("--crop must be from {} to {}, not {}", limits::kMinBox, limits::kMaxBox, options.crop));
  }
  const double voxel = options.voxel_size_angstrom.value_or(1);
  require(voxel >= 1e-3 && voxel <= 1e5, "--voxel_size must be a positive number of angstroms, from 0.001 to 100000");
  require(
      std::ranges::all_of(options.recenter_angstrom.value_or(Vector3{}), [](double x) { return std::abs(x) < 1e6; }),
      "--recenter needs three numbers of angstroms, each below a million");
  require(options.fsc.empty() || !options.regularize, "--fsc and --regularize each filter the map, so give only one");
}

void validate_analysis(const Options& options) {
  require(std::isfinite(options.b_factor_angstrom_sq.value_or(0)), "--b_factor must be a number");
  require(options.detector_pixel_angstrom >= 0, "--mtf needs a positive pixel size");
  require(options.local_spacing_angstrom.value_or(5) >= 5, "--local_resolution needs a spacing of at least 5 Å");
  require(!options.reslog || (options.save_sums.empty() && options.checkpoint.empty()),
          "--reslog keeps subsets apart, which stored sums do not, so it excludes --save_sums and --checkpoint");
}

void validate_machine(const Options& options) {
  for (const int device : options.devices) require(device >= 0, "--device needs ids from 0");
  for (const int threads : {options.threads, options.threads_per_gpu}) {
    if (threads < 0 || threads > kMaxThreads) {
      throw UsageError(fmt::format("--thr and -threadsPerGPU must be between 1 and {}", kMaxThreads));
    }
  }
  require(options.gpus_per_node >= 0, "-gpusPerNode must be at least 1");
  require(options.verbosity >= 0, "-v must not be negative");
  if (const auto seconds = options.checkpoint_interval_seconds) {
    require(*seconds >= 0, "--checkpoint_interval must not be negative");
    require(!options.checkpoint.empty(), "--checkpoint_interval needs --checkpoint");
  }
}

}  // namespace

Options default_options(Personality personality) {
  Options options;
  options.personality = personality;
  if (is_xmipp(personality)) {
    options.method = Method::xmipp;
    options.output = "rec_fourier.vol";
  }
  if (personality == Personality::relion) options.output = "relion.mrc";
  if (personality == Personality::xmipp_cpu) options.backend = BackendChoice::cpu;
  return options;
}

void validate(const Options& options) {
  if (const auto pixel = options.sampling_angstrom) {
    require(*pixel >= 1e-3 && *pixel <= 1e5, "--sampling must be a positive number of angstroms, from 0.001 to 100000");
  }
  require(options.ewald == Ewald::off || options.ctf != CtfMode::divided,
          "--ewald implies --ctf, so it excludes --useCTF");
  const Options whole = normalized(options);
  validate_selection(whole);
  validate_form(whole);
  validate_machine(whole);
  validate_analysis(whole);
  validate(settings_without_symmetry(whole));
}

Options normalized(Options options) {
  if (!options.mask.empty() || options.b_factor_angstrom_sq || !options.mtf.empty() || options.local_spacing_angstrom ||
      options.reslog) {
    options.validate = true;
  }
  if (options.regularize || options.validate) options.half_maps = true;
  if (options.ewald != Ewald::off) options.ctf = CtfMode::weighted;
  return options;
}

std::vector<std::string> input_tables(const Options& options) {
  std::vector<std::string> tables = options.more_inputs;
  tables.insert(tables.begin(), options.input);
  return tables;
}

bool names_symmetry_file(const Options& options) {
  std::error_code error;
  return std::filesystem::is_regular_file(options.symmetry, error);
}

Settings make_settings(const Options& options, DihedralAxis dihedral) {
  Settings settings = settings_without_symmetry(normalized(options));
  if (names_symmetry_file(options)) {
    settings.symmetry = metadata::read_symmetry_file(options.symmetry);
  } else if (auto group = point_group(options.symmetry, dihedral)) {
    settings.symmetry = std::move(*group);
  } else {
    throw UsageError(
        fmt::format("--sym {} is neither a point group (such as c1, c7, d2, t, o or i2) nor a file", options.symmetry));
  }
  return settings;
}

std::vector<std::string> idle_option_notices(const Options& options) {
  std::vector<std::string> notices;
  const auto note = [&](bool idle, std::string_view option, std::string_view when) {
    if (idle) notices.push_back(fmt::format("{} has no effect {}", option, when));
  };
  const CtfMode ctf = normalized(options).ctf;
  const bool refining = options.refine_steps.value_or(0) > 0;
  note(options.phase_flipped && ctf == CtfMode::none, "--phaseFlipped", "without --ctf or --useCTF");
  const bool is_plain_ctf = ctf == CtfMode::weighted && options.ewald == Ewald::off;
  note(options.only_flip_phases && !is_plain_ctf, "--only_flip_phases", "without --ctf, or with --ewald");
  note(options.only_flip_phases && is_plain_ctf && options.phase_flipped, "--only_flip_phases", "on flipped images");
  note(options.intact_first_peak && !is_plain_ctf, "--ctf_intact_first_peak", "without --ctf, or with --ewald");
  note(options.min_ctf && ctf != CtfMode::divided, "--minCTF", "without --useCTF");
  note(options.mask_diameter_angstrom != 0 && options.ewald == Ewald::off, "--mask_diameter", "without --ewald");
  note(refining && options.method == Method::xmipp, "--refine", "with --method xmipp");
  note(refining && options.method != Method::xmipp && options.fast, "--refine", "with --fast");
  note(refining && options.method != Method::xmipp && !options.fast && options.grid_padding < kLeastPaddingToRefine,
       "--refine", "with a grid padding below 1.5");
  note(options.max_resolution_per_px > 1, "--max_resolution", "above 0.5: it is in cycles per pixel, not angstroms");
  note(!options.devices.empty() && !may_use_gpu(options.backend), "--device", "on the CPU");
  return notices;
}

int thread_count(const Options& options) {
  if (options.threads_per_gpu > 0) return options.threads_per_gpu;
  return options.threads > 0 ? options.threads : usable_cpus();
}

}  // namespace recfourier
