#pragma once

#include <functional>
#include <vector>

#include "plugin/pipeline/maps/class_maps.hpp"
#include "plugin/pipeline/maps/map_form.hpp"
#include "recfourier/engine/engine.hpp"

namespace recfourier {

/// The class's counts, and its half maps if the sums keep the halves apart and neither is empty.
Reconstruction make_half_maps(const engine::ClassSums& sums, const MapForm& form, Observer& observer);

using Finish = std::function<FinishedMap(const FinishRequest&)>;

/// The full map uses the sums up, unless the caller finishes it in a way of its own. The references must outlive it.
class VolumesOfSums final : public ClassVolumes {
 public:
  VolumesOfSums(const engine::ClassSums& sums, const MapForm& form, const Options& options, Observer& observer,
                Finish finish_full_map = {})
      : sums_(sums), form_(form), options_(options), observer_(observer), finish_(std::move(finish_full_map)) {}

  /// Has halves() show them to `see` first.
  void show_halves_to(std::function<void(const Reconstruction&)> see) { see_halves_ = std::move(see); }

  Reconstruction halves() override;
  bool waits_for_analysis() const override { return options_.regularize || options_.reslog; }
  void extend_validation(Reconstruction& maps) override;
  void add_full_map(Reconstruction& maps, const std::vector<double>& regularizing_fsc) override;

 private:
  const engine::ClassSums& sums_;
  const MapForm& form_;
  const Options& options_;
  Observer& observer_;
  Finish finish_;
  std::function<void(const Reconstruction&)> see_halves_;
};

}  // namespace recfourier
