#pragma once

#include <cstddef>
#include <cstdint>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <utility>

namespace recfourier::io {

/// A regular file, open for reading from any number of threads. Failures throw Error with its name.
class InputFile {
 public:
  explicit InputFile(std::string path);
  InputFile(const InputFile&) = delete;
  InputFile& operator=(const InputFile&) = delete;
  ~InputFile();

  const std::string& path() const { return path_; }
  /// The size now, which may differ from the size when it was opened.
  std::uint64_t size() const;
  /// When it was last written to, in nanoseconds since 1970.
  std::int64_t modified_ns() const;

  /// Returns the bytes read, which are fewer than asked for only at the end of the file.
  std::size_t read_some(std::uint64_t offset, std::span<std::byte> out) const;
  /// Throws if the file ends first.
  void read(std::uint64_t offset, std::span<std::byte> out) const;
  /// Reads pieces that lie `stride_bytes` apart into `out`, back to back. Returns how many were whole.
  std::size_t read_strided(std::uint64_t offset, std::uint64_t stride_bytes, std::size_t piece_bytes, std::size_t count,
                           std::byte* out) const;
  /// Has the system start to fetch these bytes.
  void read_ahead(std::uint64_t offset, std::uint64_t bytes) const;

 private:
  std::string path_;
  int descriptor_;
};

/// Device and inode, which are the same under every name of a file.
using FileIdentity = std::pair<std::uint64_t, std::uint64_t>;
/// Nothing if there is no such file, or if it is a folder.
std::optional<FileIdentity> file_identity(const std::string& path);

/// The system's words for errno.
std::string system_message();

/// In lower case and without its dot. Empty if the last component has none.
std::string extension_of(std::string_view path);

}  // namespace recfourier::io
