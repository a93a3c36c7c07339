#pragma once

#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <utility>

#include "recfourier/io/input_file.hpp"
#include "recfourier/metadata/memory_files.hpp"

namespace recfourier::metadata {

/// The bytes of a table or symmetry file. A file is read a piece at a time, so that a large one is never in memory.
class Source {
 public:
  /// The size, and a file's time.
  using Stamp = std::pair<std::uint64_t, std::int64_t>;

  /// A name that is among `memory` is read from there.
  explicit Source(const std::string& path, const MemoryFiles& memory = {});
  Source(std::string name, std::string bytes);

  const std::string& name() const { return name_; }
  std::uint64_t size() const { return size_; }
  /// As it is now, so it tells whether the file was written to.
  Stamp stamp() const { return file_ ? Stamp{file_->size(), file_->modified_ns()} : Stamp{bytes_->size(), 0}; }
  /// Throws Error unless all of it is there.
  void read(std::uint64_t offset, std::span<char> out) const;
  /// Up to `most` bytes from `offset`.
  std::string excerpt(std::uint64_t offset, std::uint64_t most) const;

  /// The same as UTF-8 with no byte-order mark, and with lines that end in LF or CRLF.
  Source as_text() &&;

 private:
  std::string name_;
  std::unique_ptr<io::InputFile> file_;
  std::shared_ptr<const std::string> bytes_;
  std::uint64_t start_ = 0;
  std::uint64_t size_ = 0;
};

/// `encoding` is one of ICU's names, such as "UTF-16LE".
std::string to_utf8(std::string_view bytes, const char* encoding);

/// A piece of a user's file for a message: in quotes, short, and without control characters.
std::string quote(std::string_view text);

}  // namespace recfourier::metadata
