#pragma once

#include <cstdint>
#include <span>

#include "recfourier/core/pixels.hpp"
#include "recfourier/io/staged_file.hpp"

namespace recfourier::io {

inline constexpr float kLargestFloat16 = 65504;
/// Below this, float16 loses digits.
inline constexpr float kSmallestFloat16 = 0x1p-14F;

/// As float32, or as float16, which saturates. Several threads may write different parts of a file at once.
void write_pixels(StagedFile& file, std::uint64_t offset, std::span<const float> pixels, PixelType type);

}  // namespace recfourier::io
