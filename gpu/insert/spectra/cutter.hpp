#pragma once

#include <array>
#include <span>
#include <vector>

#include "gpu/insert/spectra/cut_kernels.hpp"
#include "gpu/runtime/transfer.hpp"

namespace recfourier::gpu {

/// Sends large images to the device, and cuts particles out of them there. An image is sent once if its particles come
/// one after another, over however many calls.
class Cutter {
 public:
  static constexpr std::size_t kBuffers = 2;  ///< One is filled while the other is cut from.

  /// The room in each buffer within `budget_bytes` for all batches, or 0 if that is too tight for such images.
  static std::size_t buffer_bytes(std::size_t source_bytes, std::size_t budget_bytes);

  Cutter(Transfer& transfer, std::size_t buffer_bytes);

  /// Queues the cutting into `images` on the device, after which `done` is recorded.
  void cut(const Batch& batch, int box_px, std::byte* images, const Event& done);

 private:
  struct Source {
    std::uint64_t number;
    const Particle* particle;  ///< One of its particles, while it is being sent.
    std::size_t first_byte;    ///< In its buffer.
    std::size_t bytes;
  };
  struct Buffer {
    DeviceArray<std::byte> bytes;
    Event unused;
  };

  const Source* held(const CutOut& place) const;
  void send_next(const Batch& batch, std::span<const CutOut> places, std::size_t piece_bytes);

  Transfer& transfer_;
  std::size_t buffer_bytes_;
  std::array<Buffer, kBuffers> buffers_;
  std::size_t current_ = 0;
  std::vector<Source> sources_;  ///< In the current buffer, by rising place.
  Event arrival_;
  DeviceArray<Square> squares_;
  Stream stream_;  // Last, so that the kernels end before their memory goes.
};

}  // namespace recfourier::gpu
