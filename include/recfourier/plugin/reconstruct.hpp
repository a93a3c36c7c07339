#pragma once

// The library's entry points. Each throws UsageError for wrong options, and Error for a run that fails.
//
//   recfourier::Options options;
//   options.input = "particles.star";
//   options.ctf = recfourier::CtfMode::weighted;
//   const recfourier::Result result = recfourier::reconstruct(options);
//   recfourier::save(result, "map.mrc");

#include <array>
#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/analysis/validation.hpp"
#include "recfourier/core/backend.hpp"
#include "recfourier/core/map_placement.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/core/volume.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

struct Audit;  // In recfourier/plugin/audit.hpp.

/// The maps of one class, or of all the particles.
struct Reconstruction {
  int class_number = 0;  ///< 0 when classes were ignored.
  std::size_t images = 0;
  std::array<std::size_t, 2> half_images{};
  Volume map;
  std::vector<Volume> halves;  ///< Two with half_maps or prepare_fsc, else none.
  /// Between the halves, for shells 0 to box / 2. Shell i lies at i / (box · voxel size). Only with half_maps.
  std::vector<double> fsc;
  std::optional<double> resolution_angstrom;  ///< Where the FSC falls through 0.143.
  bool independent_halves = true;             ///< False if they share images. There is then no resolution.
  Convergence convergence{};
  std::array<Convergence, 2> half_convergence{};
  /// With `validate`: the mask, the sharpened map and the figures. `resolution_angstrom` is then the corrected one.
  std::shared_ptr<analysis::Validation> validation{};
  Faces faces = Faces::kept;     ///< How the halves were compared: `faded` where the box cuts through density.
  int last_shell = kEveryShell;  ///< The last that holds data, if that is short of box / 2. Every curve is 0 beyond it.
  int copies = 1;                ///< That symmetry has made of each image, if that is known.
  bool mask_is_moved =
      false;                 ///< The validation's mask is that of `mask`, brought from the table's frame to the map's.
  MapPlacement placement{};  ///< That of given half maps, for every map that is written.
};

struct Result {
  Options options;             ///< As they were in effect: backend, threads, box, blob and so on are filled in.
  std::size_t table_rows = 0;  ///< Disabled and unselected ones included.
  std::vector<std::string> input_files;  ///< With any saved sums. save() will not overwrite them.
  std::vector<Reconstruction> classes;   ///< One, unless every class was asked for.
  std::vector<std::string> notices;      ///< What was assumed or ignored.
  std::vector<StageTime> timings;        ///< Wall time of the run's stages, in order.
  std::vector<StageTime> backend_timings;
  std::vector<std::string> warnings{};   ///< What was left out or withheld, and what is poor.
  std::shared_ptr<const Audit> audit{};  ///< With `audit`: how each particle and micrograph fits the maps.

  const Volume& map() const { return classes.at(0).map; }
};

/// Reconstructs in memory. It ignores the options that name a map, a report or timings.
Result reconstruct(const Options& options, Observer& observer);
Result reconstruct(const Options& options);

/// Validates any program's half maps in memory, and takes their mean for the map. Of the options it heeds those that
/// the validate command takes, but for the ones that name an output.
Result validate_half_maps(const std::string& half1, const std::string& half2, const Options& options,
                          Observer& observer);
Result validate_half_maps(const std::string& half1, const std::string& half2, const Options& options = {});
/// The same for half maps in memory.
Result validate_half_maps(Volume half1, Volume half2, const Options& options, Observer& observer);

/// Writes a result's maps, FSC and validation as run() would with `-o path`: all of them, or none. Returns their names.
/// Like run(), it removes an earlier run's files that would pass for these.
std::vector<std::string> save(const Result& result, const std::string& path);

/// Does what the command line does: reconstructs, and writes every output that the options name. Returns their names.
/// The outputs appear together at the very end. After a failure, earlier files of their names are intact.
std::vector<std::string> run(const Options& options, Observer& observer);

/// Runs every check that needs no pixels, and gives the plan to Observer::outcome.
void inspect(const Options& given, Observer& observer);

/// What `reconstruct-fourier devices` prints: the GPUs, or exactly why there is none.
std::string describe_devices();

/// Such as "2.0.0".
std::string_view version();

}  // namespace recfourier
