#pragma once

#include <cstddef>
#include <cstdint>
#include <span>
#include <string>
#include <string_view>

namespace recfourier::io {

/// An output that appears under its name only when it is complete. Until then it has no name, so that not even
/// SIGKILL leaves it behind. After close(), and where the file system cannot do that, it is a hidden file in the same
/// folder, which the destructor removes. Every failure, a full disk included, throws Error with the output's name.
class StagedFile {
 public:
  /// Throws if `path` is a folder or a device, is write-protected, or lies where no file can be made.
  /// A symbolic link is followed.
  explicit StagedFile(std::string path);
  StagedFile(StagedFile&& other) noexcept;
  StagedFile& operator=(StagedFile&& other) noexcept;
  ~StagedFile();

  /// The name that it will have.
  const std::string& path() const { return path_; }
  /// The absolute name of the file that it will replace, with links followed.
  const std::string& target() const { return target_; }

  /// Claims disk space for the file's final size, so that a full disk shows before the work is done. It is one of
  /// `files` of that size which will share the disk.
  void reserve(std::uint64_t bytes, std::size_t files = 1);
  /// Several threads may write different parts at once.
  void write_at(std::uint64_t offset, std::span<const std::byte> bytes);
  /// Reads back what was written.
  void read_at(std::uint64_t offset, std::span<std::byte> bytes) const;
  /// Writes after what was appended before.
  void append(std::span<const std::byte> bytes);
  void append(std::string_view text) { append(std::as_bytes(std::span(text))); }
  /// Waits until the bytes are on the disk, for a file that has to survive a power cut. After close() it does nothing.
  void sync();

  /// Ends the writing and frees the descriptor. The file can still be committed.
  void close();
  /// Replaces any earlier file of that name in one step.
  void commit();

 private:
  void discard() noexcept;

  std::string path_;
  std::string target_;
  std::string temporary_;
  bool unnamed_ = false;
  int descriptor_ = -1;
  std::uint64_t appended_bytes_ = 0;
};

/// Commits the files only after all of them were written and closed without error.
void commit_all(std::span<StagedFile> files);
/// The same for files that must survive a power cut. One that is closed must have been synced. All their bytes are on
/// the disk before the first gets its name, and all the names before it returns.
void commit_durably(std::span<StagedFile> files);

/// How many files a caller may keep open until it commits them. It should sync and close the others.
std::size_t open_output_limit();

/// Throws what StagedFile's constructor would, or if the disk has fewer than `bytes` free. Leaves nothing behind.
void check_writable(const std::string& path, std::uint64_t bytes = 0);

/// Throws Error if an output is one of the inputs under any name or link, or if two outputs are one file.
void check_distinct(std::span<const std::string> outputs, std::span<const std::string> inputs);

}  // namespace recfourier::io
