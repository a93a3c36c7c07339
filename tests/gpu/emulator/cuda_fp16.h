#pragma once

#include "recfourier/core/pixels.hpp"

inline std::uint16_t __ushort_as_half(std::uint16_t bits) { return bits; }

inline float __half2float(std::uint16_t bits) {
  float value = 0;
  recfourier::decode_pixels(reinterpret_cast<const std::byte*>(&bits), {recfourier::PixelType::float16}, {&value, 1});
  return value;
}
