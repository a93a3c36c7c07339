#pragma once

#include <cstddef>
#include <span>

#include "recfourier/core/host_array.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::cpu {

/// Has the system clear the huge pages of an array that holds nothing yet, each by one worker. Otherwise all the
/// workers that first reach a page together clear a copy of it, and only one is kept.
template <class T>
void claim_pages(std::span<T> unused, int workers) {
  constexpr std::size_t kStep = (std::size_t{2} << 20) / sizeof(T);
  parallel_for(static_cast<int>(unused.size() / kStep), workers,
               [&](int page, int /*worker*/) { unused[page * kStep] = {}; });
}

template <class T>
HostArray<T> claimed_array(std::size_t size, int workers) {
  HostArray<T> array(size);
  claim_pages<T>(array, workers);
  return array;
}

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
