#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/input/selection/selection.hpp"
#include "plugin/pipeline/input/selection/tilt_series.hpp"
#include "plugin/pipeline/input/source.hpp"
#include "plugin/pipeline/maps/reslog.hpp"
#include "plugin/pipeline/output/saved_table.hpp"
#include "recfourier/io/stack_reader.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier {

/// A table made ready for the engine: its selected particles in reading order, and their pixels.
class TableSource final : public SumSource {
 public:
  TableSource(Options options, metadata::ProjectionSet set, Selection selection, Plan plan);

  const Plan& plan() const override { return plan_; }
  const Options& options() const override { return options_; }
  std::vector<std::string> files() const override;
  std::vector<int> classes() const override { return selection_.layout.classes; }
  report::Facts facts() const override;
  void remark(Observer& observer) const override;

  /// With --cross_check, that comes first.
  std::unique_ptr<engine::Engine> start(const engine::Placement& placement, RunLog& log,
                                        engine::Ranks& ranks) const override;
  const char* stage_name() const override { return "insert"; }

  std::size_t table_rows() const override { return set_.row_count; }
  std::vector<EulerAngles> views(int class_number) const override;
  bool knows_pixel_size() const override {
    return set_.stated_pixel_angstrom > 0 || options_.sampling_angstrom || options_.voxel_size_angstrom ||
           options_.allowed.has(Check::pixel_size);
  }
  std::string_view table_extension() const override { return metadata::copy_extension(set_); }
  std::optional<io::StagedFile> saved_table(const engine::Engine& engine) const override;
  std::string image_name(std::uint32_t id) const override { return set_.describe(id); }

  /// The same as start(), for maps that serve only a later pass: with no cross-check, checkpoint or saved sums.
  std::unique_ptr<engine::Engine> start_unstored(const engine::Placement& placement, Observer& observer,
                                                 engine::Ranks& ranks) const;
  /// Multiplies each particle's weight by factors[Particle::id].
  void reweight(std::span<const float> factors);

  const metadata::ProjectionSet& set() const { return set_; }
  const std::shared_ptr<const metadata::ProjectionSet>& shared_set() const { return shared_set_; }
  const Selection& selection() const { return selection_; }
  /// It refers to this object.
  engine::Job job() const;

 private:
  void read(std::span<const Particle> particles, std::byte* out) const;

  Options options_;
  std::shared_ptr<const metadata::ProjectionSet> shared_set_;
  const metadata::ProjectionSet& set_ = *shared_set_;  ///< Its particles have moved to the selection.
  Selection selection_;
  Subsets subsets_;  ///< With --reslog, the particles as the engine gets them.
  Plan plan_;
  io::StackReader reader_;
  TiltPixels tilt_pixels_{set_, plan_};
  std::optional<SavedTable> saved_table_;
};

}  // namespace recfourier
