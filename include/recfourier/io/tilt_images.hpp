#pragma once

// The large images of a tilt series, from which particles are cut.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <mutex>
#include <span>
#include <string>
#include <vector>

#include "recfourier/io/stack.hpp"

namespace recfourier::io {

/// Reads and checks the header of an MRC file of tilt images. Throws Error, naming the file.
Stack read_tilt_header(const std::string& path);

/// Any number of threads may share one. Failures throw Error with the file and image.
class TiltReader {
 public:
  /// The images that cut() keeps in memory, besides those that threads are still working in.
  static constexpr std::size_t kKeptImages = 2;

  /// `stacks` must outlive the reader.
  explicit TiltReader(std::span<const Stack> stacks) : stacks_(stacks) {}

  /// Copies part of an image as it is stored, straight into `out`.
  void read(ImageRef image, std::size_t first_byte, std::span<std::byte> out) const;

  /// Copies the square of `box_px` whose first pixel is in column x and row y. While the calls go from one image to
  /// the next, no part of an image is read twice, and bands of rows that no square touches are not read at all.
  void cut(ImageRef image, int x_px, int y_px, int box_px, std::byte* out) const;

 private:
  struct Held;
  std::shared_ptr<Held> hold(ImageRef image) const;

  std::span<const Stack> stacks_;
  mutable std::mutex mutex_;                         ///< Guards `held_`.
  mutable std::vector<std::shared_ptr<Held>> held_;  ///< The one asked for last is last.
};

}  // namespace recfourier::io
