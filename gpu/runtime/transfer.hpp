#pragma once

#include <array>
#include <functional>
#include <vector>

#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

/// Moves bulk data between host and device. Each thread cycles through a few small pinned slots,
/// because pinning is slow.
class Transfer {
 public:
  /// At most `host_images` images, of at most `image_bytes` each, are held at once.
  Transfer(int device, int threads, std::size_t image_bytes, std::size_t host_images);

  /// Reads `count` images from position `first` and starts copying them to `target`.
  void upload(const ImageReader& read, std::size_t first, std::size_t count, std::size_t image_bytes,
              std::byte* target);
  /// For small copies that should arrive with the images.
  cudaStream_t stream() const { return stream_.get(); }
  /// `arrival` is done when everything sent so far is on the device.
  void mark(const Event& arrival) const { arrival.record(stream()); }

  /// Copies finished device memory to ordinary host memory, and waits.
  void download(const void* source, std::span<std::byte> target);

 private:
  static constexpr int kSlotsPerLane = 2;
  struct Slot {
    std::byte* memory = nullptr;
    Event sent{cudaEventDisableTiming};
  };
  struct Lane {
    std::array<Slot, kSlotsPerLane> slots;
    int next_slot = 0;
  };
  using Step = std::function<void(std::size_t item, std::byte* slot, const Event& sent)>;

  /// Their slots are pinned together, since each call to the driver costs as much as a lane's pages do.
  void add_lanes(std::size_t total);
  /// Runs step() for each item on the threads, each time with a free slot. Rethrows the first item's exception.
  void for_each(std::size_t items, const Step& step);

  int device_;
  int slots_per_lane_;
  std::size_t slot_bytes_;
  std::size_t most_images_per_slot_;
  std::size_t most_lanes_;
  std::vector<PinnedBuffer> memory_;
  std::vector<Lane> lanes_;
  /// Last, so that copies end before the slots go. A second one could share a queue with the kernels, and wait for
  /// them.
  Stream stream_;
};

}  // namespace recfourier::gpu
