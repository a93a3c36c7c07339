#pragma once

#include <memory>
#include <vector>

#include "engine/planes.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier::engine {

/// This process's backends for one pass. With those of the other ranks they hold one total between them.
/// Making them, and the calls marked so, are collective.
class Workers {
 public:
  Workers(Grid grid, const Hardware& hardware, const BackendOptions& options, Ranks& ranks);

  Backend& first() { return *backends_.front(); }
  /// The backends of all ranks.
  std::size_t total() const { return backends_.size() * ranks_->size(); }
  /// What suits every one of them.
  std::size_t batch_size() const { return batch_size_; }

  /// Backend i of all ranks takes batches[i]. There may be fewer batches than backends.
  void insert(std::span<const Batch> batches);
  void wait();
  /// Visits what this rank's backends have measured since the last call.
  void take_image_levels(const std::function<void(const ImageLevels&)>& visit);

  /// Collective. The writer's `sink` receives the total of one pair of sums, and the backends keep what they have.
  void gather(int sum, PlaneRange planes, const PlaneSink& sink);
  /// Collective. Moves the total of one pair of sums into the writer's first backend.
  void collect_in_first(int sum, PlaneRange planes, const std::function<void()>& poll);

 private:
  void gather_from(std::size_t first_backend, int sum, PlaneRange planes, const PlaneSink& sink);

  Grid grid_;
  Ranks* ranks_;
  std::vector<std::unique_ptr<Backend>> backends_;
  std::size_t batch_size_ = 0;
};

}  // namespace recfourier::engine
