#include "gpu/runtime/transfer.hpp"

#include <algorithm>
#include <atomic>
#include <chrono>
#include <cstring>
#include <exception>
#include <mutex>
#include <thread>
#include <utility>

namespace recfourier::gpu {

namespace {

/// Events that can wake a thread slow the copies between them, so these are polled.
void await(const Event& sent) {
  while (!sent.done()) std::this_thread::sleep_for(std::chrono::microseconds(100));
}

}  // namespace

Transfer::Transfer(int device, int threads, std::size_t image_bytes, std::size_t host_images) : device_(device) {
  // Smaller slots spend their time in the driver, and larger ones fall out of the processor's cache. More threads than
  // this only contend for the bus.
  constexpr std::size_t kSlotBytes = 2 << 20;
  constexpr int kMostThreads = 32;
  host_images = std::max<std::size_t>(host_images, 1);
  slots_per_lane_ = static_cast<int>(std::min<std::size_t>(kSlotsPerLane, host_images));
  most_lanes_ = std::min<std::size_t>(std::clamp(threads, 1, kMostThreads), host_images / slots_per_lane_);
  most_images_per_slot_ = host_images / (most_lanes_ * slots_per_lane_);
  slot_bytes_ = image_bytes * std::clamp<std::size_t>(kSlotBytes / image_bytes, 1, most_images_per_slot_);
}

void Transfer::add_lanes(std::size_t total) {
  if (total <= lanes_.size()) return;
  const DeviceScope scope(device_);
  const std::size_t count = total - lanes_.size();
  std::byte* next = memory_.emplace_back(count * slots_per_lane_ * slot_bytes_, static_cast<int>(count)).data();
  while (lanes_.size() < total) {
    for (Slot& slot : std::span(lanes_.emplace_back().slots).first(slots_per_lane_)) {
      slot.memory = std::exchange(next, next + slot_bytes_);
    }
  }
}

void Transfer::for_each(std::size_t items, const Step& step) {
  std::atomic<std::size_t> next_item = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_item = 0;
  // A lane costs as much to pin as a few items do to move.
  const int lanes = static_cast<int>(std::min(most_lanes_, divide_up(items, 2)));
  add_lanes(lanes);
#pragma omp parallel for schedule(static, 1) num_threads(std::max(lanes, 1))
  for (int index = 0; index < lanes; ++index) {
    std::size_t item = 0;
    try {
      const DeviceScope scope(device_);
      Lane& lane = lanes_[index];
      for (item = next_item++; item < items; item = next_item++) {
        const Slot& slot = lane.slots[lane.next_slot];
        lane.next_slot = (lane.next_slot + 1) % slots_per_lane_;
        await(slot.sent);
        step(item, slot.memory, slot.sent);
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
  for_each(divide_up(count, per_slot), [&](std::size_t item, std::byte* slot, const Event& sent) {
    const std::size_t start = item * per_slot;
    const std::size_t images = std::min(per_slot, count - start);
    read(first + start, images, slot);
    check(cudaMemcpyAsync(target + start * image_bytes, slot, images * image_bytes, cudaMemcpyHostToDevice, stream()));
    sent.record(stream());
  });
}

void Transfer::download(const void* source, std::span<std::byte> target) {
  for_each(divide_up(target.size(), slot_bytes_), [&](std::size_t item, std::byte* slot, const Event& sent) {
    const std::size_t start = item * slot_bytes_;
    const std::size_t bytes = std::min(slot_bytes_, target.size() - start);
    check(cudaMemcpyAsync(slot, static_cast<const std::byte*>(source) + start, bytes, cudaMemcpyDefault, stream()));
    sent.record(stream());
    await(sent);
    std::memcpy(&target[start], slot, bytes);
  });
}

}  // namespace recfourier::gpu
