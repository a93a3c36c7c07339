#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <vector>

#include "plugin/selection.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/io/stack_reader.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Throws UsageError for a missing -i or a wrong --sym, neither of which should wait for a table to be read.
void check_usage(const Options& options);

/// Every file that a run reads.
std::vector<std::string> input_files(const metadata::ProjectionSet& set, const Options& options);

// What the options ask of the table's reader, the choice of backend and the engine.
metadata::ReadOptions read_options(const Options& options);
engine::BackendRequest backend_request(const Options& options);
engine::EngineOptions engine_options(const Options& options);

/// A table made ready for the engine: its plan, its selected particles in reading order, and their pixels.
class Workload {
 public:
  Workload(metadata::ProjectionSet set, const Options& options);

  /// Its particles have moved to selection().
  const metadata::ProjectionSet& set() const { return set_; }
  const Plan& plan() const { return plan_; }
  const Selection& selection() const { return selection_; }

  PixelFormat format_of(const Particle& particle) const { return set_.stacks[set_.images[particle.id].stack].format; }
  /// Copies the particles' stored pixels to `out`. Several threads may call it at once.
  void read(std::span<const Particle> particles, std::byte* out) const;
  /// It refers to this object.
  engine::Job job() const;

 private:
  metadata::ProjectionSet set_;
  Plan plan_;
  Selection selection_;
  io::StackReader reader_;
};

}  // namespace recfourier
