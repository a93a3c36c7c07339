#pragma once

#include <deque>
#include <future>
#include <optional>
#include <string>
#include <vector>

#include "plugin/outputs.hpp"
#include "plugin/stopwatch.hpp"
#include "plugin/workload.hpp"
#include "recfourier/analysis/report.hpp"
#include "recfourier/engine/engine.hpp"
#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier {

/// One run, from options to maps: table, plan, engine, finish, outputs. Call one of its methods, once.
/// It keeps its memory until it is destroyed, so a program that is about to end need not wait for that.
class Session {
 public:
  /// Every rank makes the same calls, and only the writer's observer hears more than poll().
  Session(Options options, Observer& observer, engine::Ranks& ranks, Stopwatch stopwatch = Stopwatch());

  Result reconstruct();
  /// Writes what run() writes, and keeps every map in memory too.
  Result run_and_keep();
  /// These two return the names of the files written.
  std::vector<std::string> run();
  std::vector<std::string> merge(const std::vector<std::string>& sum_files);

  const Stopwatch& stopwatch() const { return stopwatch_; }

 private:
  void insert_table();
  Result take_result();
  std::future<engine::Placement> start_backend() const;
  void check_outputs_against(std::vector<std::string> inputs, std::span<const int> classes, int map_box);
  void accept(const Plan& plan, const engine::Placement& placement, const std::string& symmetry_name);
  engine::Hooks hooks();

  void finish_class(const engine::ClassSums& sums);
  Volume finish_map(const engine::ClassSums& sums, FinishRequest request, const std::string& label);
  void describe_for_report(const Reconstruction& maps, const std::optional<FscCurve>& fsc);
  std::vector<std::string> commit();

  void tell(const report::Facts& facts);
  void notice(const std::string& line);

  Options options_;
  Observer* observer_;
  engine::Ranks* ranks_;
  Stopwatch stopwatch_;
  const char* engine_stage_ = "insert";
  bool keeps_maps_ = false;

  std::optional<Workload> workload_;
  engine::Outcome outcome_;
  Result result_;
  report::Report report_;
  /// Unlike the result's vector, it does not move the volumes that are being written.
  std::deque<Reconstruction> finished_;
  std::optional<Outputs> outputs_;  ///< Absent when the maps stay in memory. Last, since it reads the members above.
};

}  // namespace recfourier
