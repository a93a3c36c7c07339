#pragma once

#include <cstddef>

#include "recfourier/core/plan.hpp"

namespace recfourier::cpu {

struct BatchBudget {
  std::size_t images;  ///< Whose spectra are held at once.
  std::size_t slices;  ///< That an Inserter takes at once.
  int workers;
};

/// What one frame's batches take in memory.
class BatchCosts {
 public:
  BatchCosts(const Plan& plan, const Frame& frame);

  std::size_t least_bytes() const { return worker_bytes_ + image_bytes_; }
  std::size_t good_bytes(int threads) const;
  /// The best use of `bytes`, or the least that works. Only `workers` depends on `threads`, so the bits do not.
  BatchBudget fit(std::size_t bytes, int threads, std::size_t expected_images) const;

 private:
  std::size_t slices_at_once_;  ///< For each image.
  std::size_t image_bytes_;
  std::size_t worker_bytes_;
  double pass_images_;  ///< They cost as much to insert as the end of a batch does.
  std::size_t good_images_;
};

}  // namespace recfourier::cpu
