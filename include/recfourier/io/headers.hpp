#pragma once

// The binary headers of MRC, SPIDER and IMAGIC, apart from any file.

#include <array>
#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/pixels.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::io {

inline constexpr std::size_t kHeaderBytes = 1024;

/// Where a file's pixels lie: `count` items of nx × ny × nz, which all fit in the file.
struct Layout {
  std::uint64_t nx = 0, ny = 0, nz = 1;
  std::uint64_t count = 1;
  PixelFormat format{};
  std::uint64_t first_byte = 0;
  std::uint64_t stride_bytes = 0;
  double pixel_angstrom = 0;
  std::array<int, 3> axis_order{1, 2, 3};
  bool marked_as_volume = false;
};

// Each takes the first kHeaderBytes of the header, or all there are, and the size of the file with the pixels.
// Errors are written to follow the file's name.

/// Every section is an item, unless the file is a stack of volumes.
Layout parse_mrc_header(std::span<const std::byte> header, std::uint64_t file_bytes);
Layout parse_spider_header(std::span<const std::byte> header, std::uint64_t file_bytes);
Layout parse_imagic_header(std::span<const std::byte> header, std::uint64_t file_bytes);

struct MrcContents {
  int box = 0;
  int sections = 0;
  bool is_stack = false;
  double pixel_angstrom = 1;
  Statistics statistics{};
  std::string label{};
  PixelType type = PixelType::float32;
};

/// For pixels in this machine's byte order.
std::vector<std::byte> make_mrc_header(const MrcContents& contents);
std::vector<std::byte> make_spider_header(int box, double voxel_angstrom, const Statistics& statistics);

/// The decimal that a float32 stands for: 1.2 and not 1.2000000477, so that all formats give one value.
double round_to_float_digits(double value);

}  // namespace recfourier::io
