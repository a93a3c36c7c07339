#pragma once

// Arrays that live in temporary files. The files have no name, so even a killed run leaves nothing behind.

#include <complex>
#include <cstddef>
#include <span>
#include <string>
#include <utility>

#include "engine/planes.hpp"

namespace recfourier::engine {

/// $TMPDIR, else /var/tmp, which unlike /tmp is not kept in memory.
std::string scratch_folder();

class ScratchFile {
 public:
  /// Claims that many bytes of zeros in scratch_folder().
  explicit ScratchFile(std::size_t bytes);
  ScratchFile(ScratchFile&& other) noexcept : descriptor_(std::exchange(other.descriptor_, -1)) {}
  ScratchFile& operator=(ScratchFile&& other) noexcept;
  ~ScratchFile();

  /// Threads may use different parts at once.
  void read(std::size_t offset, std::span<std::byte> bytes) const;
  void write(std::size_t offset, std::span<const std::byte> bytes);

 private:
  int descriptor_ = -1;
};

template <class T>
class ScratchArray {
 public:
  explicit ScratchArray(std::size_t size) : file_(size * sizeof(T)) {}

  void read(std::size_t first, std::span<T> values) const {
    file_.read(first * sizeof(T), std::as_writable_bytes(values));
  }
  void write(std::size_t first, std::span<const T> values) { file_.write(first * sizeof(T), std::as_bytes(values)); }

 private:
  ScratchFile file_;
};

/// One pair of sums, in Grid's layout.
struct ScratchSums {
  explicit ScratchSums(Grid layout) : grid(layout), num(layout.voxels()), den(layout.voxels()) {}

  void read(const Planes& planes) const;
  void write(const Planes& planes);

  Grid grid;
  ScratchArray<std::complex<float>> num;
  ScratchArray<float> den;
};

}  // namespace recfourier::engine
