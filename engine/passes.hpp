#pragma once

// What a reconstruction and a merge share: following the memory plan from one class's sums to the next.

#include <memory>
#include <optional>
#include <vector>

#include "engine/stored/sums_file.hpp"
#include "engine/workers.hpp"
#include "recfourier/core/stopwatch.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier::engine {

/// The part of all the sums that the backends hold at one time. Their pairs count from that of `first_class`.
struct Pass {
  int first_class = 0;  ///< A position in SumLayout::classes.
  int class_count = 1;
  PlaneRange planes{};
};

class Passes : public Engine {
 public:
  /// Collective. Agrees on the memory plan, and claims the file for saved sums. `plan`, `observer` and `ranks` must
  /// outlive it. Without --save_sums, `header` needs only its layout and counts.
  Passes(const Plan& plan, SumsHeader header, Hardware hardware, EngineOptions options, Observer& observer,
         Ranks& ranks);

  std::optional<ClassSums> next() final;
  int pass_count() const final { return pass_count_; }
  std::vector<StageTime> stage_times() const final { return stopwatch_.stages(); }
  std::optional<io::StagedFile> take_saved_sums() final;

 protected:
  /// Collective. Returns the pass's backends, from start(), with everything in them.
  virtual Workers fill(const Pass& pass) = 0;

  /// Collective. Empty backends for a pass, or a part of one, that will share `images` between them.
  Workers start(const Pass& pass, std::size_t images);
  /// The writer's. Warns, and takes particles that were left out off the counts, which `left_out` has for each pair.
  void amend(std::span<const std::int64_t> left_out, const std::vector<std::string>& warnings);
  int slab_count() const { return (plan_.grid().size + memory_.slab_planes - 1) / memory_.slab_planes; }

  const Plan& plan() const { return plan_; }
  int threads() const { return hardware_.threads; }
  const SumsHeader& header() const { return header_; }
  Observer& observer() const { return observer_; }
  Ranks& ranks() const { return ranks_; }
  Stopwatch& stopwatch() { return stopwatch_; }

 private:
  /// The whole-grid pass that holds a class.
  Pass pass_of(int class_position) const;
  bool ends_its_pass(int class_position) const;
  void release(int class_position);
  void complete_in_place(int class_position);
  void complete_elsewhere(int class_position);
  std::unique_ptr<Finisher> make_finisher() const;
  ClassSums hand_over(int class_position);

  const Plan& plan_;
  SumsHeader header_;
  Hardware hardware_;
  EngineOptions options_;
  Observer& observer_;
  Ranks& ranks_;
  MemoryPlan memory_;
  int pass_count_ = 1;
  Stopwatch stopwatch_;
  std::optional<SumsWriter> saved_;
  bool saved_header_is_stale_ = false;

  int classes_done_ = 0;
  std::optional<Workers> workers_;
  std::unique_ptr<Finisher> finisher_;  ///< The writer's, when the sums are not finished where they were made.
};

}  // namespace recfourier::engine
