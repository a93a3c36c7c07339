#pragma once

// From one class's halves to its figures and its full map, for every command. The halves come first, since their FSC
// can filter the full map.

#include <memory>
#include <optional>
#include <vector>

#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/output/result_collector.hpp"
#include "plugin/pipeline/run_log.hpp"

namespace recfourier {

/// Where a class's volumes come from: sums, or the files of two half maps. Each step is called once, in this order.
class ClassVolumes {
 public:
  ClassVolumes() = default;
  ClassVolumes(const ClassVolumes&) = delete;
  ClassVolumes& operator=(const ClassVolumes&) = delete;
  virtual ~ClassVolumes() = default;

  /// The class's counts, and its half maps if it has any.
  virtual Reconstruction halves() = 0;
  /// False if the two steps below use nothing of the halves' FSC or validation, and have memory to run beside them.
  virtual bool waits_for_analysis() const { return true; }
  /// Adds to maps.validation what takes more than the two halves.
  virtual void extend_validation(Reconstruction& /*maps*/) {}
  /// `regularizing_fsc` is on the halves' shells, or empty.
  virtual void add_full_map(Reconstruction& maps, const std::vector<double>& regularizing_fsc) = 0;
};

/// Makes, judges and tells the maps of one class after another, and gives them to the collector.
///
/// A class is validated in the background, while its full map and the next class's halves are made. It is still told
/// before anything that follows it.
class ClassMaps {
 public:
  /// The references must outlive it.
  ClassMaps(const std::optional<Validator>& validator, ResultCollector& collector, RunLog& log);
  ClassMaps(const ClassMaps&) = delete;
  ClassMaps& operator=(const ClassMaps&) = delete;
  ~ClassMaps();

  /// Returns when it no longer needs `volumes`.
  void add(ClassVolumes& volumes);
  /// Waits until the collector has every class.
  void finish();

 private:
  class Analysis;

  const std::optional<Validator>& validator_;
  ResultCollector& collector_;
  RunLog& log_;
  std::unique_ptr<Analysis> analysis_;  ///< Of the class that is yet to be told.
};

/// The same for a single class.
void make_class_maps(ClassVolumes& volumes, const std::optional<Validator>& validator, ResultCollector& collector,
                     RunLog& log);

}  // namespace recfourier
