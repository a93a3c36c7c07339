#include "recfourier/io/stack.hpp"

#include <fmt/core.h>

#include <limits>
#include <utility>

#include "io/image_file.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {

std::string_view format_name(FileFormat format) {
  constexpr std::array<std::string_view, 4> kNames{"MRC", "SPIDER", "IMAGIC", "HDF5"};
  return kNames.at(static_cast<std::size_t>(format));
}

Stack read_stack_header(const std::string& path, std::string_view format_word, std::string_view dataset) {
  const ImageFile file = open_image_file(path, format_word, dataset);
  const Layout& layout = file.layout;
  if (layout.nz > 1) {
    throw Error(fmt::format("{} holds a volume of {} x {} x {} voxels, not 2-D images: subtomograms cannot be used",
                            file.path, layout.nx, layout.ny, layout.nz));
  }
  if (layout.nx != layout.ny) {
    throw Error(
        fmt::format("{} holds images of {} x {} pixels, which are not square", file.path, layout.nx, layout.ny));
  }
  if (layout.nx < limits::kMinBox || layout.nx > limits::kMaxBox) {
    throw Error(fmt::format("{} holds images of {} x {} pixels, and the box must be from {} to {}", file.path,
                            layout.nx, layout.ny, limits::kMinBox, limits::kMaxBox));
  }
  if (layout.count > std::numeric_limits<std::int32_t>::max()) {
    throw Error(fmt::format("{} claims {} images, which is too many", file.path, layout.count));
  }
  const bool named_as_stack = (format_word.empty() ? extension_of(path) : lower_case(format_word)) == "mrcs";
  return {.path = file.path,
          .file_format = file.format,
          .box_px = static_cast<int>(layout.nx),
          .count = static_cast<std::uint32_t>(layout.count),
          .format = layout.format,
          .pixel_angstrom = layout.pixel_angstrom,
          .first_byte = layout.first_byte,
          .stride_bytes = layout.stride_bytes,
          .file_bytes = file.file_bytes,
          .axis_order = layout.axis_order,
          .dataset = file.dataset,
          .marked_as_volume = layout.marked_as_volume && !named_as_stack,
          .modified_ns = file.modified_ns};
}

Stack negated(Stack stack) {
  stack.negated_from = std::exchange(stack.format, PixelFormat{});
  return stack;
}

std::vector<std::string> stack_files(const Stack& stack) {
  if (stack.file_format == FileFormat::imagic) return {stack.path, imagic_file(stack.path, "hed")};
  return {stack.path};
}

}  // namespace recfourier::io
