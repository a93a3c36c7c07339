#pragma once

#include <array>
#include <functional>

#include "gpu/runtime/transfer.hpp"
#include "recfourier/core/projector.hpp"
#include "recfourier/core/views.hpp"

namespace recfourier::gpu {

/// Projector::compare for images of one box that are not padded, so that a slice is its projection's transform.
/// The device works on one stage of images while the host sends the next.
class Comparer {
 public:
  /// Writes the slices of `count` views that lie on the device.
  using Slicer = std::function<void(const View* views, int count, float2* slices)>;

  Comparer(int box_px, const ProjectorOptions& options, int device, cudaStream_t stream);
  static std::size_t bytes(int box_px);

  int box_px() const { return frame_.size; }
  void run(const Batch& batch, const Plan& plan, const Slicer& slice, std::span<ShellSums> sums);

 private:
  struct Stage {
    DeviceArray<std::byte> pixels;
    DeviceArray<View> views;
    DeviceArray<ShellSums> sums;
    Event arrival;
  };
  void send(const Batch& batch, const Plan& plan, std::size_t first, std::size_t count, Stage& stage);
  void start(PixelFormat format, std::size_t count, const Slicer& slice, Stage& stage);

  Grid frame_;
  int device_;
  cudaStream_t stream_;
  std::size_t capacity_;  ///< Of one transform.
  FftPlan fft_;
  DeviceArray<std::byte> work_;
  DeviceArray<float> frames_;
  DeviceArray<float2> transforms_;
  DeviceArray<float2> slices_;
  DeviceArray<std::uint32_t> places_;
  DeviceArray<std::uint32_t> starts_;
  std::array<Stage, 2> stages_;
  Transfer transfer_;  ///< After the stages, so that its copies end before they go.
};

}  // namespace recfourier::gpu
