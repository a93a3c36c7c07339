#pragma once

// Arrays of a grid's size. Those that the device has no room for lie in host memory, where the same kernels reach them
// over the bus. So a finish works on any card, and only takes longer on a small one.

#include <algorithm>
#include <memory>
#include <optional>

#include "gpu/runtime/cuda_support.hpp"

namespace recfourier::gpu {

/// The device memory that bulk arrays may take between them. It must outlive them.
struct Room {
  std::size_t limit_bytes;
  int threads;
  std::size_t used_bytes = 0;

  std::size_t free_bytes() const { return limit_bytes - std::min(limit_bytes, used_bytes); }
  bool fits(std::size_t bytes, std::size_t keep_free_bytes = 0) const {
    return bytes <= free_bytes() && keep_free_bytes <= free_bytes() - bytes;
  }
};

/// Not initialised on the device, and zero on the host.
template <class T>
class BulkArray {
 public:
  BulkArray() = default;
  BulkArray(Room& room, std::size_t size, bool on_device) : size_(size) {
    if (on_device) {
      device_ = DeviceArray<T>(size);
      room.used_bytes += bytes();
      share_ = {&room, GiveBack{bytes()}};
    } else {
      mapped_ = static_cast<T*>(host_.emplace(bytes(), room.threads).mapped());
    }
  }
  explicit BulkArray(PinnedBuffer memory)
      : size_(memory.bytes() / sizeof(T)), host_(std::move(memory)), mapped_(static_cast<T*>(host_->mapped())) {}
  /// On the device if it fits.
  BulkArray(Room& room, std::size_t size) : BulkArray(room, size, room.fits(size * sizeof(T))) {}
  BulkArray(BulkArray&& other) noexcept { swap(other); }
  BulkArray& operator=(BulkArray other) noexcept {
    swap(other);
    return *this;
  }
  /// Unlike cudaFree, unpinning does not wait for the kernels that use the memory.
  ~BulkArray() {
    if (host_) cudaDeviceSynchronize();
  }

  T* data() const { return host_ ? mapped_ : device_.data(); }
  /// Null if it lies on the device.
  T* host_data() const { return host_ ? reinterpret_cast<T*>(host_->data()) : nullptr; }
  bool on_device() const { return device_.data() != nullptr; }
  std::size_t size() const { return size_; }
  std::size_t bytes() const { return size_ * sizeof(T); }

  void copy_from(const T* source, cudaStream_t stream) {
    check(cudaMemcpyAsync(data(), source, bytes(), cudaMemcpyDefault, stream));
  }
  void move_to_host(Room& room, cudaStream_t stream) {
    if (!on_device()) return;
    BulkArray moved(room, size_, false);
    moved.copy_from(data(), stream);
    swap(moved);
  }

 private:
  struct GiveBack {
    std::size_t bytes;
    void operator()(Room* room) const noexcept { room->used_bytes -= bytes; }
  };

  void swap(BulkArray& other) noexcept {
    std::swap(size_, other.size_);
    std::swap(device_, other.device_);
    std::swap(share_, other.share_);
    std::swap(host_, other.host_);
    std::swap(mapped_, other.mapped_);
  }

  std::size_t size_ = 0;
  DeviceArray<T> device_;
  std::unique_ptr<Room, GiveBack> share_{nullptr, GiveBack{0}};
  std::optional<PinnedBuffer> host_;
  T* mapped_ = nullptr;
};

/// One pair of sums, or some planes of it.
struct DevicePair {
  BulkArray<float2> num;
  BulkArray<float> den;
};

}  // namespace recfourier::gpu
