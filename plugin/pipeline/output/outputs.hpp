#pragma once

// The files of a run: their names, the checks made before the work, and writing them all or not at all.

#include <cstddef>
#include <deque>
#include <future>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "recfourier/analysis/deposition.hpp"
#include "recfourier/io/staged_file.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// The files of one class.
struct MapNames {
  io::VolumeName map;
  std::vector<io::VolumeName> halves{};
  std::string fsc{};
  analysis::DepositionNames validation{};  ///< With --validate. Its maps have the format of `map`.
  std::string validation_json{};
  bool mask_is_given = false;  ///< --mask names the very file that the mask would go to, so it is left alone.
};

/// Throws UsageError if -o names no format.
MapNames map_names(const Options& options, int class_number);

/// The files that a run writes for these classes of maps.
struct PlannedOutputs {
  std::vector<std::string> maps;
  std::vector<std::string> others;
};
PlannedOutputs planned_outputs(const Options& options, std::span<const int> classes);

/// Throws Error if an output is an input or another output, cannot be written, or will not fit on its disk.
void check_outputs(const PlannedOutputs& outputs, std::span<const std::string> inputs, int map_box);

/// Writes files in the background, and removes them unless they are committed.
class Outputs {
 public:
  /// For a result whose options, counts and warnings are filled in. Each volume must stay in place until it is written.
  explicit Outputs(const Result& result) : result_(&result) {}

  void write_halves(const Reconstruction& maps);
  /// The full map, and the FSC and the validation if it has them.
  void write_map(const Reconstruction& maps);
  void write_text(const std::string& path, std::string_view text);
  /// Takes a file that was written elsewhere.
  void adopt(io::StagedFile file) { files_.push_back(std::move(file)); }

  /// How many maps it has begun to write.
  std::size_t started() const { return writing_.size(); }
  /// Waits until the first `count` of them are written, and throws what their writing threw.
  void wait(std::size_t count = std::numeric_limits<std::size_t>::max());
  /// Gives every file its name, and returns the names.
  std::vector<std::string> commit();

 private:
  void write_validation(const Reconstruction& maps, const MapNames& names);
  void write_volume(const io::VolumeName& name, const Volume& volume, io::MapRecord record);

  const Result* result_;
  std::deque<io::StagedFile> files_;
  std::deque<std::future<void>> writing_;  ///< After files_, so that the writers end before their files go.
};

}  // namespace recfourier
