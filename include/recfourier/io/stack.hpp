#pragma once

#include <array>
#include <compare>
#include <cstddef>
#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/pixels.hpp"

namespace recfourier::io {

enum class FileFormat : std::uint8_t { mrc, spider, imagic, hdf5 };

std::string_view format_name(FileFormat format);

/// A file of square 2-D images, with a header that was checked against the file's size.
struct Stack {
  std::string path;  ///< The file that holds the pixels.
  FileFormat file_format = FileFormat::mrc;
  int box_px = 0;
  std::uint32_t count = 0;
  PixelFormat format{};            ///< As StackReader delivers them.
  double pixel_angstrom = 0;       ///< 0 when the header states none.
  std::uint64_t first_byte = 0;    ///< Image i starts at first_byte + i * stride_bytes.
  std::uint64_t stride_bytes = 0;  ///< 0 when the images must be read through the HDF5 library.
  std::uint64_t file_bytes = 0;    ///< When the header was read.
  /// MRC's mapc, mapr and maps. StackReader exchanges x and y for {2, 1, 3}, and ignores any other order.
  std::array<int, 3> axis_order{1, 2, 3};
  std::string dataset{};  ///< HDF5: the dataset, or empty for EMAN2's one dataset per image.
  /// The header calls the file a volume. Many stacks named .mrc say so too, so only the caller can judge.
  bool marked_as_volume = false;
  std::optional<std::int64_t> modified_ns{};  ///< The file's time when the header was read. It must stay so.
  std::optional<PixelFormat> negated_from{};  ///< How the pixels are stored, if they are delivered times -1.
  /// Above 0 in a file of tilt images, whose box is 0, and which only TiltReader reads.
  int tilt_width_px = 0;
  int tilt_height_px = 0;

  std::size_t image_bytes() const { return bytes_per_pixel(format.type) * box_px * box_px; }
};

/// One image of a list of stacks. Both count from 0.
struct ImageRef {
  std::uint32_t stack = 0;
  std::uint32_t image = 0;
  auto operator<=>(const ImageRef&) const = default;
};

/// Reads and checks a stack's header. `format_word` is the text after a reference's colon, such as "mrcs". Without
/// it the extension decides, and the contents where the extension is unknown or wrong. Throws Error, naming the
/// file, for what is not a complete stack of square images. Several threads may call it at once.
Stack read_stack_header(const std::string& path, std::string_view format_word = {}, std::string_view dataset = {});

/// The same images, to be delivered as float32 with the opposite contrast.
Stack negated(Stack stack);

/// The files that make up a stack: two for IMAGIC, else one.
std::vector<std::string> stack_files(const Stack& stack);

}  // namespace recfourier::io
