#pragma once

// The files of a run: the checks made before the work, and writing them all or not at all.

#include <cstddef>
#include <deque>
#include <future>
#include <limits>
#include <span>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "plugin/pipeline/output/earlier_files.hpp"
#include "plugin/pipeline/output/map_names.hpp"
#include "recfourier/io/staged_file.hpp"
#include "recfourier/io/volume_file.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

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
  void write_audit(const Audit& audit);
  void write_text(const std::string& path, std::string_view text);
  /// Takes a file that was written elsewhere.
  void adopt(io::StagedFile file) { files_.push_back(std::move(file)); }

  /// How many maps it has begun to write.
  std::size_t started() const { return writing_.size(); }
  /// Waits until the first `count` of them are written, and throws what their writing threw.
  void wait(std::size_t count = std::numeric_limits<std::size_t>::max());
  /// The earlier files that would pass for these. Call it when all were begun.
  StaleFiles stale(std::span<const std::string> inputs) const;
  /// Gives every file its name, removes `stale`, and returns the names.
  std::vector<std::string> commit(std::span<const std::string> stale);

 private:
  void write_validation(const Reconstruction& maps, const MapNames& names, bool wrote_map);
  /// Beyond the limit on open files, the newest has to be closed once it is written.
  bool must_close() const { return files_.size() > open_limit_; }
  void write_volume(const io::VolumeName& name, const Volume& volume, io::MapRecord record);

  const Result* result_;
  std::size_t open_limit_ = io::open_output_limit();
  std::vector<int> classes_;
  std::deque<io::StagedFile> files_;
  std::deque<std::future<void>> writing_;  ///< After files_, so that the writers end before their files go.
};

}  // namespace recfourier
