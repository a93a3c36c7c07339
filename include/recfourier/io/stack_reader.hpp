#pragma once

#include <cstddef>
#include <memory>
#include <span>

#include "recfourier/io/stack.hpp"

namespace recfourier::io {

/// Reads images in their stack's format, straight into the caller's memory. Any number of threads may share one.
class StackReader {
 public:
  /// `stacks` must outlive the reader. Files are opened when first read, and at most `open_file_limit` idle ones
  /// stay open. 0 takes a quarter of the process's limit, up to 1024.
  explicit StackReader(std::span<const Stack> stacks, std::size_t open_file_limit = 0);
  StackReader(const StackReader&) = delete;
  StackReader& operator=(const StackReader&) = delete;
  ~StackReader();

  /// Writes Stack::image_bytes() for each image, back to back. Neighbours in a file cost one system call together,
  /// so sorted references are fastest. Throws Error, naming the file and image, if a stack has changed or shrunk.
  void read(std::span<const ImageRef> images, std::byte* out) const;
  /// Has the system start to fetch these images, and no others. HDF5 stacks are left to their library.
  void read_ahead(std::span<const ImageRef> images) const;

 private:
  class OpenFiles;
  template <class Visit>
  void for_each_run(std::span<const ImageRef> images, const Visit& visit) const;

  std::span<const Stack> stacks_;
  std::unique_ptr<OpenFiles> files_;
};

}  // namespace recfourier::io
