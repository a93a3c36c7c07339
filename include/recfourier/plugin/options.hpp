#pragma once

#include <cstddef>
#include <filesystem>
#include <memory>
#include <optional>
#include <string>
#include <utility>
#include <vector>

#include "recfourier/core/allow.hpp"
#include "recfourier/core/backend_choice.hpp"
#include "recfourier/core/settings.hpp"
#include "recfourier/core/symmetry.hpp"
#include "recfourier/core/volume.hpp"
#include "recfourier/metadata/memory_files.hpp"
#include "recfourier/metadata/missing_values.hpp"
#include "recfourier/metadata/odd_aberrations.hpp"
#include "recfourier/metadata/tilt_options.hpp"

namespace recfourier {

/// Whose defaults a run has: its own, or those of the program that it stands in for.
enum class Personality { native, xmipp_cpu, xmipp_cuda, relion };

constexpr bool is_xmipp(Personality personality) {
  return personality == Personality::xmipp_cpu || personality == Personality::xmipp_cuda;
}

inline constexpr int kAllClasses = -1;

/// The names of one file or of several: `= "a.star"` and `= {"a.star", "b.star"}` both set it.
struct FileNames : std::vector<std::string> {
  using vector::vector;
  // NOLINTBEGIN(google-explicit-constructor): one name stands for a list of one.
  FileNames(std::vector<std::string> names) : vector(std::move(names)) {}
  FileNames(const std::string& name) : vector(name.empty() ? 0 : 1, name) {}
  FileNames(const char* name) : FileNames(std::string(name)) {}
  FileNames(const std::filesystem::path& name) : FileNames(name.string()) {}
  // NOLINTEND(google-explicit-constructor)
};

/// Everything that a user can ask for. docs/options.md describes each option. Those that define the map, such as `ctf`,
/// `method` and `box`, are the members of Settings.
struct Options : Settings {
  Personality personality = Personality::native;

  FileNames input{};                      ///< -i: the tables, which are joined.
  std::string output = "rec_fourier.h5";  ///< -o
  std::string datadir{};
  FileNames passthrough{};                    ///< One for each .cs table, or one for them all.
  std::optional<double> sampling_angstrom{};  ///< Else the table's, else the stack's.
  std::string symmetry = "c1";                ///< --sym: a group's name, or a file.
  bool states_symmetry = false;               ///< --sym was given. Else c1 gives way to the symmetry of a RELION job.
  metadata::MissingValues missing{};          ///< --stack, --voltage, --cs and --amplitude_contrast.
  metadata::OddAberrations odd_aberrations = metadata::OddAberrations::by_format;
  bool choose_ewald_sign = false;  ///< --ewald auto. `ewald` must be positive, and a run may change that.
  metadata::TiltOptions tilts{};
  metadata::MemoryFiles memory_files{};  ///< Tables and indices that are not read from disk.

  std::vector<std::string> conditions{};  ///< --select
  std::string indices{};
  int class_number = 0;  ///< From 1. 0 ignores classes, and kAllClasses makes a map of each.
  int subset = 0;        ///< 1 or 2, or 0 for both halves.
  int random_count = 0;  ///< --random. 0 is every particle.
  int random_seed = 1;
  bool use_weights = false;  ///< --weight

  bool half_maps = false;
  bool regularize = false;
  std::string fsc{};          ///< The file of a curve to filter the full map by.
  std::string prepare_fsc{};  ///< The root of Xmipp's two half maps.
  std::string report{};
  std::string timings{};
  std::string save_sums{};
  std::string save_table{};

  bool audit = false;     ///< It implies half_maps.
  bool reweight = false;  ///< It implies audit.

  std::optional<Vector3> recenter_angstrom{};
  bool flip_hand = false;
  int crop = 0;  ///< 0 keeps the whole box. Only Personality::relion takes a larger one, and fills it with zeros.
  std::optional<double> voxel_size_angstrom{};
  double density_scale = 1;  ///< Multiplies the maps. No option sets it: it is RELION's grey scale for another box.

  bool validate = false;  ///< The options below imply it, and it implies half_maps.
  std::string mask{};
  std::shared_ptr<const Volume> mask_volume{};  ///< A mask in memory, which `mask` then only names in messages.
  std::optional<double> low_pass_angstrom{};
  std::optional<double> b_factor_angstrom_sq{};
  std::string mtf{};
  double detector_pixel_angstrom = 0;              ///< Of `mtf`. 0 is the images' pixel.
  std::optional<double> local_spacing_angstrom{};  ///< --local_resolution, which takes 25 by default.
  bool reslog = false;
  std::string postprocess_star{};           ///< In place of MAP_postprocess.star. Only RELION's External job sets it.
  std::vector<std::string> given_halves{};  ///< Those of validate_half_maps() or subtract(), which are files already.

  Allowed allowed{};    ///< --allow. A run adds those of RECFOURIER_ALLOW.
  bool strict = false;  ///< A warning is an Error.
  bool cross_check = false;
  int verbosity = 1;

  BackendChoice backend = BackendChoice::automatic;
  std::vector<int> devices{};        ///< Empty for the first GPU, or under MPI the node's next.
  int gpus_per_node = 0;             ///< 0 is all of them.
  int threads = 0;                   ///< 0 is every CPU that the process may use.
  int threads_per_gpu = 0;           ///< Replaces `threads` unless it is 0.
  std::size_t buffer_images = 0;     ///< --bufferSize. 0 is no cap.
  std::size_t max_memory_bytes = 0;  ///< 0 is what is free.
  std::string checkpoint{};
  std::optional<double> checkpoint_interval_seconds{};  ///< Else 600.
};

/// The defaults of a personality. Options{} has the native ones.
Options default_options(Personality personality);

/// Throws UsageError, naming the option, for values that are out of range or in conflict. It reads no file,
/// and lets `input` be empty.
void check_options(const Options& options);

/// With what one option implies for another spelt out, such as half_maps for regularize. A run's stages take these.
Options normalized(Options options);

/// Whether --sym is a file. As in Xmipp, a file wins over a group of the same name.
bool names_symmetry_file(const Options& options);

/// The part that defines the map. Reads the symmetry file, if `options.symmetry` is one.
Settings make_settings(const Options& options, DihedralAxis dihedral = DihedralAxis::x);

/// The number of threads that a run with these options uses.
int thread_count(const Options& options);

}  // namespace recfourier
