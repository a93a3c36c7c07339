#pragma once

// Checked owners for HDF5 objects. Each call takes a process-wide lock, since the library is not thread-safe, and
// silences the library's error printing only while it runs, so a host such as h5py keeps its own handler.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <utility>
#include <vector>

#include "recfourier/io/staged_file.hpp"

namespace recfourier::io::hdf5 {

using Shape = std::vector<std::uint64_t>;

/// A file, group or dataset. Names may be paths. Every failure throws Error with the file's name.
/// The templates take std::int32_t, std::int64_t, std::uint8_t, float and double.
class Node {
 public:
  /// Opens a file for reading, without a lock.
  static Node open_file(const std::string& path);
  Node(Node&& other) noexcept;
  Node& operator=(Node&& other) noexcept;
  ~Node();

  bool has(const std::string& name) const;
  Node open(const std::string& name) const;
  bool is_dataset() const;
  /// A group's members and a node's attributes, in name order.
  std::vector<std::string> members() const;
  std::vector<std::string> attributes() const;

  /// An attribute, or nothing if it is absent. A number is a scalar, or the first element of an array.
  std::optional<std::string> text(const std::string& name) const;
  template <class T>
  std::optional<T> number(const std::string& name) const;

  /// An attribute that set_texts() wrote. Empty if it is absent.
  std::vector<std::string> texts(const std::string& name) const;

  /// A dataset's extents, slowest first. Throws if the file holds too few bytes for them.
  Shape shape() const;
  /// How many entries of a dataset's first axis one chunk spans. 1 if it has no chunks.
  std::uint64_t chunk_depth() const;
  /// Reads and converts `count` entries of a dataset's first axis. Throws unless they fill `out` exactly.
  template <class T>
  void read(std::uint64_t first, std::uint64_t count, std::span<T> out) const;
  /// A whole dataset. Throws if it has more than `most` elements.
  template <class T>
  std::vector<T> read_all(std::uint64_t most = 1U << 26U) const;
  /// Where a dataset starts in its file, if it is one plain run of this machine's float32.
  std::optional<std::uint64_t> plain_float_offset() const;

  /// Makes any missing parents too. With `ordered`, viewers list its attributes as they were written, not by name.
  Node create_group(const std::string& name, bool ordered = false);
  void set_text(const std::string& name, const std::string& value);
  void set_texts(const std::string& name, std::span<const std::string> values);
  /// A scalar attribute, or with `as_array` one of shape (1).
  template <class T>
  void set_number(const std::string& name, T value, bool as_array = false);
  /// A small one-dimensional dataset.
  template <class T>
  void write_dataset(const std::string& name, std::span<const T> values);

 private:
  friend class FileBuilder;
  Node(std::int64_t id, std::string file) : id_(id), file_(std::move(file)) {}

  std::int64_t id_;
  std::string file_;
};

/// Builds a file's structure in memory, and leaves its large float32 datasets for the caller to fill with
/// StagedFile::write_at. The library never meets the disk, since it cannot close a file after a failed write.
class FileBuilder {
 public:
  /// `file` must outlive the builder.
  explicit FileBuilder(StagedFile& file);
  FileBuilder(const FileBuilder&) = delete;
  FileBuilder& operator=(const FileBuilder&) = delete;
  ~FileBuilder();

  Node& root();
  /// Adds a dataset, and any missing parents, and returns the offset of its first byte. Call it after everything
  /// small was added: what comes later may land behind the dataset, and then memory has to span it.
  std::uint64_t reserve_floats(const std::string& name, const Shape& shape);

  struct Written {
    std::span<const std::byte> structure;  ///< The start of the file, in the builder's memory. The rest is zero.
    std::uint64_t file_bytes = 0;
  };
  /// Reserves the whole file's space and writes the structure. Every Node made from root() must be gone by then.
  /// Write the datasets afterwards.
  Written finish();

 private:
  struct State;
  std::unique_ptr<State> state_;
};

}  // namespace recfourier::io::hdf5
