#pragma once

#include <cstddef>
#include <span>

#include "recfourier/core/host_array.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::cpu {

/// For memory that holds nothing yet. One write is enough for a huge page, and small ones can wait.
template <class T>
void claim_pages(std::span<T> unused, int workers) {
  touch_pages(std::as_writable_bytes(unused), workers, kHugePageBytes);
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
