#pragma once

// Which images the trial takes, and how it reads them.

#include <cstddef>
#include <span>
#include <vector>

#include "plugin/pipeline/input/selection/selection.hpp"
#include "plugin/pipeline/input/selection/tilt_series.hpp"
#include "recfourier/analysis/trial/sample.hpp"
#include "recfourier/io/stack_reader.hpp"

namespace recfourier {

/// The images that one table gives to one map.
struct Draw {
  std::size_t table = 0;  ///< Its place in ProjectionSet::tables().
  int class_number = 0;   ///< 0 unless each class gets a map.
  std::size_t rows = 0;   ///< That were drawn from.
  /// In an order that is random, but does not depend on the rows'. An image is there once, however many rows it has.
  std::vector<trial::Entry> entries{};
};

/// By table, and then from the largest class down. Each has at most `most` entries.
std::vector<Draw> draw_images(const metadata::ProjectionSet& set, const Selection& selection, std::size_t most);

/// The place in set.tables() of a particle's table.
std::size_t table_of(const metadata::ProjectionSet& set, const Particle& particle);

/// Gives the entries the shifts and defoci that their table states.
void undo_recentring(std::span<trial::Entry> entries, const Plan& plan, const Options& options);

/// A trial::ReadImage. The arguments must outlive it.
class PixelReader {
 public:
  PixelReader(const metadata::ProjectionSet& set, const Plan& plan)
      : set_(set), stacks_(set.stacks), tilts_(set, plan) {}

  void operator()(const Particle& particle, std::span<float> pixels) const;

 private:
  const metadata::ProjectionSet& set_;
  io::StackReader stacks_;
  TiltPixels tilts_;
};

}  // namespace recfourier
