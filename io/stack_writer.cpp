#include "recfourier/io/stack_writer.hpp"

#include <algorithm>
#include <bit>
#include <cmath>
#include <vector>

namespace recfourier::io {
namespace {

/// The nearest IEEE binary16, saturating.
std::uint16_t to_half(float value) {
  const float magnitude = std::min(std::abs(value), kLargestFloat16);
  // Subnormal values are multiples of 2⁻²⁴, to which adding 0.5 rounds. For others the exponent's bias moves by 112.
  const std::uint32_t subnormal = std::bit_cast<std::uint32_t>(magnitude + 0.5F) - std::bit_cast<std::uint32_t>(0.5F);
  const std::uint32_t normal = (std::bit_cast<std::uint32_t>(magnitude) - (112U << 23U) + 0x1000U) >> 13U;
  const std::uint32_t sign = (std::bit_cast<std::uint32_t>(value) >> 16U) & 0x8000U;
  return static_cast<std::uint16_t>(sign | (magnitude < kSmallestFloat16 ? subnormal : normal));
}

}  // namespace

void write_pixels(StagedFile& file, std::uint64_t offset, std::span<const float> pixels, PixelType type) {
  if (type == PixelType::float32) return file.write_at(offset, std::as_bytes(pixels));
  std::vector<std::uint16_t> halves(pixels.size());
  std::ranges::transform(pixels, halves.begin(), [](float value) { return to_half(value); });
  file.write_at(offset, std::as_bytes(std::span(halves)));
}

}  // namespace recfourier::io
