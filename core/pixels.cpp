#include "recfourier/core/pixels.hpp"

#include <bit>
#include <cstring>

namespace recfourier {
namespace {

std::uint8_t swap_bytes(std::uint8_t bits) { return bits; }
std::uint16_t swap_bytes(std::uint16_t bits) { return __builtin_bswap16(bits); }
std::uint32_t swap_bytes(std::uint32_t bits) { return __builtin_bswap32(bits); }

/// IEEE binary16. Multiplying by 2¹¹² moves the exponent's bias, for subnormal numbers too.
float from_half(std::uint16_t bits) {
  const std::uint32_t magnitude = (bits & 0x7FFFU) << 13;
  const std::uint32_t sign = (bits & 0x8000U) << 16;
  const std::uint32_t not_finite = (bits & 0x7C00U) == 0x7C00U ? 0x7F800000U : 0;
  const float scaled = std::bit_cast<float>(magnitude) * 0x1p112F;
  return std::bit_cast<float>(std::bit_cast<std::uint32_t>(scaled) | not_finite | sign);
}

template <class Bits, class Convert>
void decode(const std::byte* stored, bool swapped, std::span<float> pixels, Convert convert) {
  for (std::size_t i = 0; i < pixels.size(); ++i) {
    Bits bits{};
    std::memcpy(&bits, stored + i * sizeof bits, sizeof bits);
    pixels[i] = static_cast<float>(convert(swapped ? swap_bytes(bits) : bits));
  }
}

}  // namespace

void decode_pixels(const std::byte* stored, PixelFormat format, std::span<float> pixels) {
  const auto same = [](auto bits) { return bits; };
  switch (format.type) {
    case PixelType::int8:
      return decode<std::uint8_t>(stored, false, pixels, [](auto bits) { return std::bit_cast<std::int8_t>(bits); });
    case PixelType::uint8:
      return decode<std::uint8_t>(stored, false, pixels, same);
    case PixelType::int16:
      return decode<std::uint16_t>(stored, format.swapped, pixels,
                                   [](auto bits) { return std::bit_cast<std::int16_t>(bits); });
    case PixelType::uint16:
      return decode<std::uint16_t>(stored, format.swapped, pixels, same);
    case PixelType::float16:
      return decode<std::uint16_t>(stored, format.swapped, pixels, from_half);
    case PixelType::float32:
      return decode<std::uint32_t>(stored, format.swapped, pixels,
                                   [](auto bits) { return std::bit_cast<float>(bits); });
  }
}

}  // namespace recfourier
