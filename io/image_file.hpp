#pragma once

#include <span>
#include <string>
#include <string_view>

#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/headers.hpp"
#include "recfourier/io/stack.hpp"

namespace recfourier::io {

/// A file of images or volumes in any of the formats, before it is judged as a stack or as a map.
struct ImageFile {
  std::string path;  ///< The file that holds the pixels.
  FileFormat format = FileFormat::mrc;
  std::uint64_t file_bytes = 0;
  Layout layout{};
  std::string dataset{};  ///< As in Stack.
  std::int64_t modified_ns = 0;
};

/// Takes what read_stack_header does.
ImageFile open_image_file(const std::string& path, std::string_view format_word, std::string_view dataset);

/// The dataset of one image, counted from 0, in EMAN2's layout.
std::string eman_dataset(std::uint64_t image);

/// For the pixels of `dataset`, as it stores them. EMAN2 usually stores whole numbers of a few bits, and notes the
/// range that they span in the dataset's group. This gives those their values again, and leaves any others alone.
void restore_eman_range(const hdf5::Node& root, const std::string& path, const std::string& dataset,
                        std::span<float> pixels);

/// The file of an IMAGIC pair that has this extension, in the letter case that exists.
std::string imagic_file(const std::string& either, std::string_view extension);

}  // namespace recfourier::io
