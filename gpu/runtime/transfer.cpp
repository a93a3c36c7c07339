#include "gpu/runtime/transfer.hpp"

#include <algorithm>
#include <atomic>
#include <cstring>
#include <exception>
#include <mutex>

namespace recfourier::gpu {

Transfer::Transfer(int device, int threads, std::size_t image_bytes, std::size_t host_images) : device_(device) {
  // Smaller slots spend their time in the driver, and more threads than this only contend for the bus.
  constexpr std::size_t kSlotBytes = 4 << 20;
  constexpr int kMostThreads = 32;
  host_images = std::max<std::size_t>(host_images, 1);
  slots_per_lane_ = static_cast<int>(std::min<std::size_t>(kSlotsPerLane, host_images));
  const std::size_t lanes = std::min<std::size_t>(std::clamp(threads, 1, kMostThreads), host_images / slots_per_lane_);
  most_images_per_slot_ = host_images / (lanes * slots_per_lane_);
  slot_bytes_ = image_bytes * std::clamp<std::size_t>(kSlotBytes / image_bytes, 1, most_images_per_slot_);
  lanes_.resize(lanes);
}

void Transfer::for_each(std::size_t items, const Step& step) {
  std::atomic<std::size_t> next_item = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_item = 0;
  // A lane costs as much to pin as a few items do to move.
  const int lanes = static_cast<int>(std::min(lanes_.size(), divide_up(items, 2)));
#pragma omp parallel for schedule(static, 1) num_threads(std::max(lanes, 1))
  for (int index = 0; index < lanes; ++index) {
    std::size_t item = 0;
    try {
      const DeviceScope scope(device_);
      std::optional<Lane>& place = lanes_[index];
      Lane& lane = place ? *place : place.emplace(slots_per_lane_ * slot_bytes_);
      for (item = next_item++; item < items; item = next_item++) {
        const int slot = lane.next_slot;
        lane.next_slot = (slot + 1) % slots_per_lane_;
        lane.sent[slot].wait();
        step(item, lane.memory.data() + slot * slot_bytes_, streams_[index % kStreams].get(), lane.sent[slot]);
      }
    } catch (...) {
      next_item = items;
      const std::scoped_lock lock(mutex);
      if (!failure || item < failed_item) {
        failure = std::current_exception();
        failed_item = item;
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void Transfer::upload(const ImageReader& read, std::size_t first, std::size_t count, std::size_t image_bytes,
                      std::byte* target) {
  const std::size_t per_slot = std::min(slot_bytes_ / image_bytes, most_images_per_slot_);
  for_each(divide_up(count, per_slot), [&](std::size_t item, std::byte* slot, cudaStream_t stream, const Event& sent) {
    const std::size_t start = item * per_slot;
    const std::size_t images = std::min(per_slot, count - start);
    read(first + start, images, slot);
    check(cudaMemcpyAsync(target + start * image_bytes, slot, images * image_bytes, cudaMemcpyHostToDevice, stream));
    sent.record(stream);
  });
}

void Transfer::mark(const Arrival& arrival) const {
  for (int i = 0; i < kStreams; ++i) arrival[i].record(streams_[i].get());
}

void Transfer::download(const void* source, std::span<std::byte> target) {
  for_each(divide_up(target.size(), slot_bytes_), [&](std::size_t item, std::byte* slot, cudaStream_t stream,
                                                      const Event& sent) {
    const std::size_t start = item * slot_bytes_;
    const std::size_t bytes = std::min(slot_bytes_, target.size() - start);
    check(cudaMemcpyAsync(slot, static_cast<const std::byte*>(source) + start, bytes, cudaMemcpyDefault, stream));
    sent.record(stream);
    sent.wait();
    std::memcpy(&target[start], slot, bytes);
  });
}

}  // namespace recfourier::gpu
