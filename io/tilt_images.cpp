#include "recfourier/io/tilt_images.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cstring>
#include <limits>

#include "io/image_file.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/host_array.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

/// Large enough for a disk to stream, and small enough for the threads to share an image's reading.
constexpr std::size_t kBandBytes = std::size_t{1} << 20;

}  // namespace

Stack read_tilt_header(const std::string& path) {
  const ImageFile file = open_image_file(path, {}, {});
  const Layout& layout = file.layout;
  if (file.format != FileFormat::mrc) throw Error(path + " is not an MRC file, which tilt images must be");
  constexpr std::uint64_t kMostSide = std::numeric_limits<std::uint16_t>::max();
  if (std::max({layout.nx, layout.ny, layout.nz * layout.count}) > kMostSide) {
    throw Error(fmt::format("{} has more than the limit of {} columns, rows or images", path, kMostSide));
  }
  return {.path = file.path,
          .count = static_cast<std::uint32_t>(layout.nz * layout.count),
          .format = layout.format,
          .pixel_angstrom = layout.pixel_angstrom,
          .first_byte = layout.first_byte,
          .stride_bytes = layout.nx * layout.ny * bytes_per_pixel(layout.format.type),
          .file_bytes = file.file_bytes,
          .modified_ns = file.modified_ns,
          .tilt_width_px = static_cast<int>(layout.nx),
          .tilt_height_px = static_cast<int>(layout.ny)};
}

void TiltReader::read(ImageRef image, std::size_t first_byte, std::span<std::byte> out) const {
  const Stack& stack = stacks_[image.stack];
  const InputFile file(stack.path);
  if (file.read_some(stack.first_byte + image.image * stack.stride_bytes + first_byte, out) < out.size()) {
    throw Error(fmt::format("{} was cut short during the run: image {} of {} can no longer be read", stack.path,
                            image.image + 1, stack.count));
  }
  if (stack.modified_ns && file.modified_ns() != *stack.modified_ns) {
    throw Error(stack.path + " was changed during the run: run again when nothing writes to it");
  }
}

struct TiltReader::Held {
  struct Band {
    std::mutex mutex;
    bool is_read = false;
  };

  ImageRef image;
  HostArray<std::byte> pixels;
  std::vector<Band> bands;
};

std::shared_ptr<TiltReader::Held> TiltReader::hold(ImageRef image) const {
  const std::scoped_lock lock(mutex_);
  if (const auto known = std::ranges::find(held_, image, &Held::image); known != held_.end()) {
    std::rotate(known, known + 1, held_.end());
    return held_.back();
  }
  // The memory of an image that no thread uses any more is used again, which spares the page faults.
  auto held = std::make_shared<Held>();
  while (held_.size() >= kKeptImages) {
    const auto idle = std::ranges::find(held_, 1, &std::shared_ptr<Held>::use_count);
    if (idle == held_.end()) break;
    held->pixels = std::move((*idle)->pixels);
    held_.erase(idle);
  }
  const std::size_t bytes = stacks_[image.stack].stride_bytes;
  held->image = image;
  if (held->pixels.size() < bytes) held->pixels = HostArray<std::byte>(bytes);
  held->bands = std::vector<Held::Band>((bytes + kBandBytes - 1) / kBandBytes);
  return held_.emplace_back(std::move(held));
}

void TiltReader::cut(ImageRef image, int x_px, int y_px, int box_px, std::byte* out) const {
  const Stack& stack = stacks_[image.stack];
  if (std::min(x_px, y_px) < 0 || x_px + box_px > stack.tilt_width_px || y_px + box_px > stack.tilt_height_px) {
    throw Error(fmt::format("{} has no square of {} pixels at {}, {}", stack.path, box_px, x_px, y_px));
  }
  const std::size_t pixel_bytes = bytes_per_pixel(stack.format.type);
  const std::size_t pitch = pixel_bytes * stack.tilt_width_px;
  const std::size_t row_bytes = pixel_bytes * box_px;
  const std::size_t begin = y_px * pitch + x_px * pixel_bytes;
  const std::size_t end = begin + (box_px - 1) * pitch + row_bytes;

  std::shared_ptr<Held> held = hold(image);
  for (std::size_t start = begin / kBandBytes * kBandBytes; start < end; start += kBandBytes) {
    Held::Band& band = held->bands[start / kBandBytes];
    const std::scoped_lock lock(band.mutex);
    if (!band.is_read) read(image, start, {&held->pixels[start], std::min(kBandBytes, stack.stride_bytes - start)});
    band.is_read = true;
  }
  for (int row = 0; row < box_px; ++row)
    std::memcpy(out + row * row_bytes, &held->pixels[begin + row * pitch], row_bytes);
  // Letting go under the lock puts these reads before another thread's use of the same memory.
  const std::scoped_lock lock(mutex_);
  held.reset();
}

}  // namespace recfourier::io
