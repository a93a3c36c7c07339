#pragma once

// From one class's halves to its figures and its full map, for every command. The halves come first, since their FSC
// can filter the full map.

#include <functional>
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
  /// Adds to maps.validation what takes more than the two halves.
  virtual void extend_validation(Reconstruction& /*maps*/) {}
  /// `regularizing_fsc` is on the halves' shells, or empty.
  virtual void add_full_map(Reconstruction& maps, const std::vector<double>& regularizing_fsc) = 0;
};

/// Makes, judges and tells a class's maps, and gives them to the collector.
void make_class_maps(ClassVolumes& volumes, const std::optional<Validator>& validator, ResultCollector& collector,
                     RunLog& log);

}  // namespace recfourier
