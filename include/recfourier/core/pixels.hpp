#pragma once

#include <compare>
#include <cstddef>
#include <cstdint>
#include <span>

namespace recfourier {

enum class PixelType : std::uint8_t { int8, uint8, int16, uint16, float16, float32 };

/// How pixels are stored. They reach a backend in this form, so that a GPU can convert them itself.
struct PixelFormat {
  PixelType type = PixelType::float32;
  bool swapped = false;  ///< The byte order is not this machine's.
  auto operator<=>(const PixelFormat&) const = default;
};

constexpr std::size_t bytes_per_pixel(PixelType type) {
  if (type == PixelType::float32) return 4;
  return type == PixelType::int8 || type == PixelType::uint8 ? 1 : 2;
}

/// Converts `pixels.size()` stored pixels. `stored` need not be aligned.
void decode_pixels(const std::byte* stored, PixelFormat format, std::span<float> pixels);

}  // namespace recfourier
