#pragma once

// The loop that a reconstruction and a merge share: it follows the memory plan, and delivers each class.

#include <functional>
#include <memory>
#include <string>
#include <vector>

#include "engine/sums_file.hpp"
#include "engine/workers.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier::engine {

/// The part of all the sums that the backends hold at one time. Their pairs count from that of `first_class`.
struct Pass {
  int first_class = 0;  ///< A position in SumLayout::classes.
  int class_count = 1;
  PlaneRange planes{};
};

class Passes {
 public:
  /// Returns the pass's backends, from start(), with everything in them.
  using Fill = std::function<Workers(const Pass&)>;

  /// Collective. Agrees on the memory plan, and claims the file for saved sums. The arguments must outlive it.
  /// Without --save_sums, `header` needs only its layout and counts.
  Passes(const Plan& plan, const SumsHeader& header, const Hardware& hardware, const EngineOptions& options,
         const Hooks& hooks, Ranks& ranks);

  int slab_count() const { return (plan_.grid().size + memory_.slab_planes - 1) / memory_.slab_planes; }

  /// Collective. Empty backends for a pass, or a part of one, that will share `images` between them.
  Workers start(const Pass& pass, std::size_t images);

  /// Collective.
  Outcome run(const Fill& fill);

  /// Runs `work`, and adds its time to a stage of the outcome.
  void timed(const std::string& stage, const std::function<void()>& work);
  /// Adds the times of a backend that has done its work.
  void add_times(Finisher& backend);

 private:
  void finish_in_place(const Pass& pass, const Fill& fill);
  void finish_elsewhere(const Pass& classes, const Fill& fill);
  std::unique_ptr<Finisher> make_finisher() const;
  void deliver(Finisher& backend, int class_position, int first_sum);
  void add_time(const StageTime& time);
  void poll() const;

  const Plan& plan_;
  const SumsHeader& header_;
  const Hardware& hardware_;
  const EngineOptions& options_;
  const Hooks& hooks_;
  Ranks& ranks_;
  MemoryPlan memory_;
  std::shared_ptr<SumsWriter> saved_;
  Outcome outcome_;
};

}  // namespace recfourier::engine
