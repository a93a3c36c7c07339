// Any bytes as an MRC, SPIDER or IMAGIC header: each parser must refuse them, or describe pixels inside the file.

#include <algorithm>
#include <cstdint>
#include <cstdlib>
#include <cstring>

#include "recfourier/core/error.hpp"
#include "recfourier/io/headers.hpp"

namespace {

using recfourier::io::Layout;

bool lies_inside(const Layout& layout, std::uint64_t file_bytes) {
  using Wide = unsigned __int128;
  const Wide item_bytes = Wide{layout.nx} * layout.ny * layout.nz * bytes_per_pixel(layout.format.type);
  return layout.count > 0 && item_bytes > 0 && layout.stride_bytes >= item_bytes &&
         layout.first_byte + Wide{layout.count - 1} * layout.stride_bytes + item_bytes <= file_bytes &&
         layout.pixel_angstrom >= 0 && std::ranges::is_permutation(layout.axis_order, Layout{}.axis_order);
}

}  // namespace

/// The input is the header, then 8 bytes that give the file's size.
extern "C" int LLVMFuzzerTestOneInput(const std::uint8_t* data, std::size_t size) {
  using namespace recfourier::io;
  const auto header = std::as_bytes(std::span(data, std::min(size, kHeaderBytes)));
  std::uint64_t file_bytes = size;
  if (size >= kHeaderBytes + 8) std::memcpy(&file_bytes, data + kHeaderBytes, 8);
  file_bytes &= INT64_MAX;
  for (const auto parse : {parse_mrc_header, parse_spider_header, parse_imagic_header}) {
    try {
      if (!lies_inside(parse(header, file_bytes), file_bytes)) std::abort();
    } catch (const recfourier::Error&) {
      continue;
    }
  }
  return 0;
}
