#pragma once

#include <functional>
#include <memory>
#include <span>
#include <vector>

#include "recfourier/analysis/audit/reference.hpp"
#include "recfourier/core/observer.hpp"
#include "recfourier/core/projector.hpp"
#include "recfourier/engine/job.hpp"
#include "recfourier/engine/placement.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Where the audit of a run with this plan can work, whatever its references will be. It tells or throws as
/// find_room().
engine::Placement place_comparers(const Plan& plan, const Options& options, const engine::Placement& placement,
                                  Observer& observer);

/// This process's projectors of one reference, one on each device. Particle::sum is the half. The job must outlive it.
class Comparers {
 public:
  Comparers(const Plan& of_run, const Options& options, const engine::Job& job, const engine::Placement& placement,
            const analysis::Reference& reference);

  using Visitor = std::function<void(const Particle&, std::span<const ShellSums>)>;
  /// Visits the particles in their order, on this thread. `done` hears of each step's end, with the count so far.
  void compare(std::span<const Particle> particles, const Visitor& visit,
               const std::function<void(std::size_t)>& done) const;

  /// One particle's image and its projection.
  std::array<std::vector<float>, 2> show(const Particle& particle) const;

  /// Holds a few particles' sums against the reference backend's, as --cross_check does for a map.
  void cross_check(std::span<const Particle> particles, const analysis::Reference& reference, Observer& observer) const;

 private:
  Plan plan_;
  const engine::Job& job_;
  engine::Placement placement_;
  std::vector<std::unique_ptr<Projector>> projectors_;
};

/// At most `count` of them, evenly spread.
std::vector<Particle> spread_sample(std::span<const Particle> particles, std::size_t count);

}  // namespace recfourier
