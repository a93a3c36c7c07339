#pragma once

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <vector>

#include "plugin/pipeline/run_log.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Where a run's maps come from, as far as its outputs tell of that.
class MapSource {
 public:
  MapSource() = default;
  MapSource(const MapSource&) = delete;
  MapSource& operator=(const MapSource&) = delete;
  virtual ~MapSource() = default;

  /// Every file that the run reads.
  virtual std::vector<std::string> files() const = 0;
  // Saved sums and half maps have no table and no particles.
  virtual std::size_t table_rows() const { return 0; }
  virtual std::vector<EulerAngles> views(int /*class_number*/) const { return {}; }
  /// False if the maps say 1 Å a voxel only for want of a pixel size.
  virtual bool knows_pixel_size() const { return true; }
  /// The file of --save_table, without the images that `engine` has left out, for the caller to commit.
  virtual std::optional<io::StagedFile> saved_table(const engine::Engine& /*engine*/) const { return std::nullopt; }
};

/// What a run gets its sums from: a table's particles (TableSource), or the files of a merge.
class SumSource : public MapSource {
 public:
  virtual const Plan& plan() const = 0;
  /// The run's, with what the input decides.
  virtual const Options& options() const = 0;
  /// The classes that will get maps. {0} when classes are not kept apart.
  virtual std::vector<int> classes() const = 0;
  /// What was read and will be applied.
  virtual report::Facts facts() const = 0;
  /// Tells its notices and warnings.
  virtual void remark(Observer& observer) const = 0;

  /// Collective. The engine must not outlive this or the arguments.
  virtual std::unique_ptr<engine::Engine> start(const engine::Placement& placement, RunLog& log,
                                                engine::Ranks& ranks) const = 0;
  /// What the timings call the engine's work.
  virtual const char* stage_name() const = 0;

  /// Of the copy of its table.
  virtual std::string_view table_extension() const { return "star"; }
  /// For messages, by Particle::id.
  virtual std::string image_name(std::uint32_t /*id*/) const { return "an image"; }
};

/// Reads the headers of a merge's files. Throws Error if they cannot be added.
std::unique_ptr<SumSource> open_saved_sums(const std::vector<std::string>& files, const Options& options);

}  // namespace recfourier
