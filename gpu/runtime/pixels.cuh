#pragma once

#include <cuda_fp16.h>

#include <cstdint>
#include <type_traits>

#include "gpu/runtime/stored_images.hpp"

namespace recfourier::gpu {

template <PixelType Type>
__device__ float load_pixel(const StoredImages& images, std::size_t index) {
  if constexpr (Type == PixelType::float32) {
    const std::uint32_t bits = static_cast<const std::uint32_t*>(images.pixels)[index];
    return __uint_as_float(images.format.swapped ? __byte_perm(bits, 0, 0x0123) : bits);
  } else if constexpr (Type == PixelType::int8 || Type == PixelType::uint8) {
    const std::uint8_t bits = static_cast<const std::uint8_t*>(images.pixels)[index];
    return Type == PixelType::int8 ? static_cast<float>(static_cast<std::int8_t>(bits)) : static_cast<float>(bits);
  } else {
    std::uint16_t bits = static_cast<const std::uint16_t*>(images.pixels)[index];
    if (images.format.swapped) bits = static_cast<std::uint16_t>(bits << 8 | bits >> 8);
    if constexpr (Type == PixelType::float16) return __half2float(__ushort_as_half(bits));
    return Type == PixelType::int16 ? static_cast<float>(static_cast<std::int16_t>(bits)) : static_cast<float>(bits);
  }
}

/// Calls run() with the pixel type as a compile-time constant.
template <class Run>
void with_pixel_type(PixelType type, Run run) {
  using enum PixelType;
  switch (type) {
    case int8:
      return run(std::integral_constant<PixelType, int8>{});
    case uint8:
      return run(std::integral_constant<PixelType, uint8>{});
    case int16:
      return run(std::integral_constant<PixelType, int16>{});
    case uint16:
      return run(std::integral_constant<PixelType, uint16>{});
    case float16:
      return run(std::integral_constant<PixelType, float16>{});
    case float32:
      return run(std::integral_constant<PixelType, float32>{});
  }
}

}  // namespace recfourier::gpu
