#pragma once

#include <chrono>
#include <cstddef>
#include <optional>
#include <span>
#include <string>
#include <vector>

#include "engine/passes.hpp"

namespace recfourier::engine {

/// One file with the total of every backend's sums, and for each class and plane the number of particles in it.
/// That says nothing of passes, devices or ranks, so a run can resume with any. Only the writer touches the file.
class Checkpoint {
 public:
  /// Collective. Reads the file, if there is one. Throws Error if it comes from other input or options.
  /// `header` describes the job, as for saved sums.
  Checkpoint(const Plan& plan, const Job& job, SumsHeader header, const EngineOptions& options, Ranks& ranks);

  /// The share of all the work that the file holds, from 0 to 1.
  double fraction_done() const;
  /// How many of a class's first particles are in a plane.
  std::size_t inserted(int class_position, int plane) const;
  /// The pass, cut wherever those numbers change from one plane to the next.
  std::vector<Pass> even_parts(const Pass& pass) const;

  /// What save() was last given. Empty on other ranks than the writer.
  StoredSurvey survey() const;

  /// Adds the file's part of the pass to the backends.
  void load(const Pass& pass, Workers& workers) const;
  bool is_due() const;
  /// Collective. Replaces the file. The backends hold `inserted` particles of each class of the pass.
  void save(const Pass& pass, std::span<const std::size_t> inserted, Workers& workers, StoredSurvey survey);
  /// Forgets the sums of the pass's classes, in all planes. The file keeps them until the next save.
  void restart(const Pass& pass);
  void remove() const;

 private:
  void open_existing();
  std::size_t class_size(int class_position) const;
  /// Copies those planes of `range` that hold anything from the file.
  void copy_saved(int pair, PlaneRange range, const PlaneSink& sink) const;

  Grid grid_;
  SumsHeader header_;
  std::string path_;
  std::chrono::duration<double> interval_;
  Ranks& ranks_;
  std::optional<SumsReader> saved_;
  std::chrono::steady_clock::time_point last_save_;
};

}  // namespace recfourier::engine
