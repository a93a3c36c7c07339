#pragma once

#include <cstddef>
#include <functional>

#include "recfourier/core/host_array.hpp"

namespace recfourier::cpu {

/// Calls task(index, worker) for every index below `count`, starting them in rising order. `worker` is below
/// `workers`, and no two tasks with the same one overlap. After an exception no more start, and that of the lowest
/// index comes out.
void parallel_for(int count, int workers, const std::function<void(int index, int worker)>& task);

/// An array of floats for each worker, zero at first and aligned to 64 bytes.
class Scratch {
 public:
  Scratch() = default;
  Scratch(int workers, std::size_t floats) : stride_(aligned(floats)), floats_(stride_ * workers) {}

  float* of(int worker) { return floats_.data() + worker * stride_; }
  static constexpr std::size_t aligned(std::size_t floats) { return (floats + 15) / 16 * 16; }

 private:
  std::size_t stride_ = 0;
  HostArray<float> floats_;
};

}  // namespace recfourier::cpu
