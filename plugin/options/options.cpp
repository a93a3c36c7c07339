#include "recfourier/plugin/options.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <cstdlib>
#include <filesystem>
#include <sstream>

#include "recfourier/core/copies.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/engine/cpus.hpp"
#include "recfourier/io/input_file.hpp"
#include "recfourier/metadata/row_choice.hpp"
#include "recfourier/metadata/symmetry_file.hpp"

namespace recfourier {
namespace {

constexpr int kMaxThreads = 4096;

void require(bool holds, const char* message) {
  if (!holds) throw UsageError(message);
}

void check_selection(const Options& options) {
  require(options.subset >= 0 && options.subset <= 2, "--subset must be 1 or 2");
  require(options.class_number >= kAllClasses, "--class must be a number from 1, or all");
  require(options.subset == 0 || !options.half_maps,
          "--subset takes one half, but --half_maps, --regularize, --validate and --audit need both");
  require(options.random_count >= 0, "--random must be a number from 1");
  require(options.random_count != 1 || !options.half_maps, "--random 1 leaves too few particles for half maps");
  for (const std::string& text : options.conditions) [[maybe_unused]] const metadata::Condition checked(text);
  const std::string saved_format = io::extension_of(options.save_table);
  require(options.save_table.empty() || saved_format == "star" || saved_format == "xmd",
          "--save_table needs a name that ends in .star or .xmd");
  if (options.prepare_fsc.empty()) return;
  require(
      !options.half_maps,
      "--prepare_fsc splits the rows in its own way, so it excludes --half_maps, --regularize, --validate and --audit");
  require(options.class_number != kAllClasses, "--prepare_fsc names one pair of maps, so it excludes --class all");
}

void check_form(const Options& options) {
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

void check_analysis(const Options& options) {
  require(std::isfinite(options.b_factor_angstrom_sq.value_or(0)), "--b_factor must be a number");
  require(options.low_pass_angstrom.value_or(1) > 0, "--low_pass needs a positive number of angstroms");
  require(options.detector_pixel_angstrom >= 0, "--mtf needs a positive pixel size");
  require(options.local_spacing_angstrom.value_or(5) >= 5, "--local_resolution needs a spacing of at least 5 Å");
  require(!options.reslog || (options.save_sums.empty() && options.checkpoint.empty()),
          "--reslog keeps subsets apart, which stored sums do not, so it excludes --save_sums and --checkpoint");
  require(!options.audit || options.ctf != CtfMode::divided,
          "--audit projects with RELION's CTF, so it takes --ctf and not --useCTF");
  require(!options.reweight || options.checkpoint.empty(),
          "--reweight excludes --checkpoint, which holds neither its first maps nor its weights. Use --audit with the "
          "checkpoint, and then --select");
}

void check_machine(const Options& options) {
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

void allow_from_environment(Allowed& allowed) {
  const char* value = std::getenv("RECFOURIER_ALLOW");
  std::string text = value != nullptr ? value : "";
  std::ranges::replace(text, ',', ' ');
  std::istringstream words(text);
  for (std::string word; words >> word;) {
    if (allowed.add(word)) continue;
    throw UsageError(fmt::format("RECFOURIER_ALLOW needs {} or all, not '{}'", fmt::join(kCheckNames, ", "), word));
  }
}

}  // namespace

Options default_options(Personality personality) {
  Options options;
  options.personality = personality;
  if (personality != Personality::native) options.ctf = CtfMode::none;
  if (is_xmipp(personality)) {
    options.method = Method::xmipp;
    options.output = "rec_fourier.vol";
  }
  if (personality == Personality::relion) options.output = "relion.mrc";
  if (personality == Personality::xmipp_cpu) options.backend = BackendChoice::cpu;
  return options;
}

void check_options(const Options& options) {
  if (const auto pixel = options.sampling_angstrom) {
    require(*pixel >= 1e-3 && *pixel <= 1e5, "--sampling must be a positive number of angstroms, from 0.001 to 100000");
  }
  require(options.ewald == Ewald::off || options.ctf != CtfMode::divided,
          "--ewald implies --ctf, so it excludes --useCTF");
  require(options.ewald == Ewald::off || options.ctf != CtfMode::none || options.personality != Personality::native,
          "--ewald implies --ctf, so it excludes --no_ctf");
  const Options whole = normalized(options);
  check_selection(whole);
  check_form(whole);
  check_machine(whole);
  check_analysis(whole);
  check_settings(whole);
}

Options normalized(Options options) {
  allow_from_environment(options.allowed);
  if (options.mask_volume && options.mask.empty()) options.mask = "<mask>";
  if (!options.mask.empty() || options.b_factor_angstrom_sq || options.low_pass_angstrom || !options.mtf.empty() ||
      options.local_spacing_angstrom || options.reslog) {
    options.validate = true;
  }
  if (options.reweight) options.audit = true;
  if (options.regularize || options.validate || options.audit) options.half_maps = true;
  if (options.ewald != Ewald::off) options.ctf = CtfMode::weighted;
  return options;
}

bool names_symmetry_file(const Options& options) {
  std::error_code error;
  return std::filesystem::is_regular_file(options.symmetry, error);
}

Settings make_settings(const Options& options, DihedralAxis dihedral) {
  Settings settings = normalized(options);
  if (names_symmetry_file(options)) {
    settings.operators = metadata::read_symmetry_file(options.symmetry);
  } else if (auto group = point_group(options.symmetry, dihedral)) {
    settings.operators = std::move(*group);
  } else {
    throw UsageError(
        fmt::format("--sym {} is neither a point group (such as c1, c7, d2, t, o or i2) nor a file", options.symmetry));
  }
  check_settings(settings);
  const bool imposes = may_impose_symmetry(settings) && options.backend != BackendChoice::reference;
  settings.copies = imposes ? Copies::pending : Copies::inserted;
  return settings;
}

int thread_count(const Options& options) {
  if (options.threads_per_gpu > 0) return options.threads_per_gpu;
  return options.threads > 0 ? options.threads : usable_cpus();
}

}  // namespace recfourier
