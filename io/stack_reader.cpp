#include "recfourier/io/stack_reader.hpp"

#include <fmt/core.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstring>
#include <deque>
#include <mutex>
#include <optional>
#include <vector>

#include "io/image_file.hpp"
#include "io/layer_cache.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/io/hdf5.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::io {
namespace {

[[noreturn]] void cut_short(const Stack& stack, std::size_t image) {
  throw Error(fmt::format("{} was cut short during the run: image {} of {} can no longer be read", stack.path,
                          image + 1, stack.count));
}

void transpose_image(std::byte* image, std::size_t box, std::size_t pixel_bytes) {
  for (std::size_t y = 1; y < box; ++y) {
    for (std::size_t x = 0; x < y; ++x) {
      std::byte* below = image + (y * box + x) * pixel_bytes;
      std::swap_ranges(below, below + pixel_bytes, image + (x * box + y) * pixel_bytes);
    }
  }
}

class OpenStack {
 public:
  OpenStack(const Stack& stack, std::uint32_t index, LayerCache& layers)
      : stack_(stack), index_(index), layers_(layers), file_(stack.path) {
    if (stack.stride_bytes != 0) return;
    root_ = hdf5::Node::open_file(stack.path);
    if (stack.dataset.empty() || stack.count == 1) return;
    dataset_ = root_->open(stack.dataset);
    layer_images_ = std::min<std::size_t>(dataset_->chunk_depth(), LayerCache::kMostLayerBytes / stack.image_bytes());
  }

  void read(std::size_t first, std::size_t count, std::byte* out) const {
    if (!stack_.negated_from) return read_stored(first, count, stack_.format, out);
    const std::span pixels = as_pixels(out, count);
    if (*stack_.negated_from == PixelFormat{}) {
      read_stored(first, count, PixelFormat{}, out);
    } else {
      std::vector<std::byte> stored(pixels.size() * bytes_per_pixel(stack_.negated_from->type));
      read_stored(first, count, *stack_.negated_from, stored.data());
      decode_pixels(stored.data(), *stack_.negated_from, pixels);
    }
    for (float& pixel : pixels) pixel = -pixel;
  }

  void read_ahead(std::size_t first, std::size_t count) const {
    file_.read_ahead(stack_.first_byte + first * stack_.stride_bytes, count * stack_.stride_bytes);
  }

  /// A write sets the time before the bytes, so what was read before this call is what the header described.
  void check_unchanged() const {
    if (!stack_.modified_ns || file_.modified_ns() == *stack_.modified_ns) return;
    throw Error(stack_.path + " was changed during the run, so its images may not be the table's: run again when " +
                "nothing writes to it");
  }

 private:
  std::size_t image_pixels() const { return static_cast<std::size_t>(stack_.box_px) * stack_.box_px; }
  std::span<float> as_pixels(std::byte* out, std::size_t count) const {
    return {reinterpret_cast<float*>(out), count * image_pixels()};
  }

  void read_stored(std::size_t first, std::size_t count, PixelFormat format, std::byte* out) const {
    if (root_) {
      read_hdf5(first, count, as_pixels(out, count));
      // The library gives zeros for what lies past the end.
      if (file_.size() < stack_.file_bytes) cut_short(stack_, first);
      return;
    }
    const std::size_t pixel_bytes = bytes_per_pixel(format.type);
    const std::size_t image_bytes = pixel_bytes * image_pixels();
    const std::size_t whole = file_.read_strided(stack_.first_byte + first * stack_.stride_bytes, stack_.stride_bytes,
                                                 image_bytes, count, out);
    if (whole < count) cut_short(stack_, first + whole);
    if (stack_.axis_order != std::array{2, 1, 3}) return;
    for (std::size_t i = 0; i < count; ++i) transpose_image(out + i * image_bytes, stack_.box_px, pixel_bytes);
  }

  void read_hdf5(std::size_t first, std::size_t count, std::span<float> out) const {
    if (layer_images_ > 1) return read_from_layers(first, out);
    if (dataset_) return dataset_->read(first, count, out);
    for (std::size_t i = 0; i < count; ++i)
      read_own_dataset(first + i, out.subspan(i * image_pixels(), image_pixels()));
  }

  void read_from_layers(std::size_t image, std::span<float> out) const {
    while (!out.empty()) {
      const std::size_t start = image - image % layer_images_;
      const std::size_t images = std::min<std::size_t>(layer_images_, stack_.count - start);
      const LayerCache::Layer layer =
          layers_.get({index_, static_cast<std::uint32_t>(start)}, images * image_pixels(),
                      [&](std::span<float> pixels) { dataset_->read(start, images, pixels); });
      const std::size_t skipped = (image - start) * image_pixels();
      const std::size_t taken = std::min(out.size(), layer->size() - skipped);
      std::copy_n(layer->data() + skipped, taken, out.data());
      out = out.subspan(taken);
      image = start + images;
    }
  }

  void read_own_dataset(std::size_t image, std::span<float> out) const {
    const std::string name = stack_.dataset.empty() ? eman_dataset(image) : stack_.dataset;
    const hdf5::Node own = root_->open(name);
    const hdf5::Shape shape = own.shape();
    if (shape.empty() || shape.back() != static_cast<std::uint64_t>(stack_.box_px)) {
      throw Error(fmt::format("{}: image {} does not have the first image's size", stack_.path, image + 1));
    }
    own.read(0, shape[0], out);
    restore_eman_range(*root_, stack_.path, name, out);
  }

  const Stack& stack_;
  std::uint32_t index_;
  LayerCache& layers_;
  InputFile file_;
  std::optional<hdf5::Node> root_;
  std::optional<hdf5::Node> dataset_;  ///< If one dataset holds several images.
  std::size_t layer_images_ = 1;
};

std::size_t default_open_file_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return 16;
  return std::clamp<rlim_t>(limit.rlim_cur / 4, 1, 1024);
}

}  // namespace

/// The files opened last. One that is dropped stays open until its readers have finished.
class StackReader::OpenFiles {
 public:
  OpenFiles(std::size_t stack_count, std::size_t limit) : open_(stack_count), limit_(limit) {}

  std::shared_ptr<const OpenStack> get(std::uint32_t index, const Stack& stack) {
    {
      const std::lock_guard lock(mutex_);
      if (open_[index]) return open_[index];
    }
    // Opening and closing can be slow on a network, so both happen outside the lock.
    auto opened = std::make_shared<const OpenStack>(stack, index, layers_);
    std::shared_ptr<const OpenStack> dropped;
    const std::lock_guard lock(mutex_);
    if (open_[index]) return open_[index];
    if (order_.size() >= limit_) {
      dropped = std::move(open_[order_.front()]);
      order_.pop_front();
    }
    order_.push_back(index);
    return open_[index] = opened;
  }

 private:
  LayerCache layers_;
  std::mutex mutex_;
  std::vector<std::shared_ptr<const OpenStack>> open_;
  std::deque<std::uint32_t> order_;
  std::size_t limit_;
};

StackReader::StackReader(std::span<const Stack> stacks, std::size_t open_file_limit)
    : stacks_(stacks),
      files_(std::make_unique<OpenFiles>(stacks.size(),
                                         open_file_limit > 0 ? open_file_limit : default_open_file_limit())) {}

StackReader::~StackReader() = default;

/// Calls visit(file, first image, count, whether the file is then left) for each run of neighbours.
template <class Visit>
void StackReader::for_each_run(std::span<const ImageRef> images, const Visit& visit) const {
  std::shared_ptr<const OpenStack> file;
  for (std::size_t begin = 0, end = 0; begin < images.size(); begin = end) {
    const ImageRef first = images[begin];
    for (end = begin + 1; end < images.size(); ++end) {
      if (images[end].stack != first.stack || images[end].image != first.image + (end - begin)) break;
    }
    const std::size_t count = end - begin;
    if (first.stack >= stacks_.size() || first.image + count > stacks_[first.stack].count) {
      throw Error(fmt::format("stack {} has no image {} (both counted from 0)", first.stack, images[end - 1].image));
    }
    Error::about(Subject::images, [&] {
      if (begin == 0 || images[begin - 1].stack != first.stack) {
        file.reset();
        file = files_->get(first.stack, stacks_[first.stack]);
      }
      visit(*file, first, count, end == images.size() || images[end].stack != first.stack);
    });
  }
}

void StackReader::read(std::span<const ImageRef> images, std::byte* out) const {
  // The system's own guess would fetch the gaps too, and a disk is quicker when it knows all the requests at once.
  const auto is_gap = [](ImageRef a, ImageRef b) { return a.stack == b.stack && b.image > a.image + 1; };
  if (std::ranges::adjacent_find(images, is_gap) != images.end()) read_ahead(images);
  for_each_run(images, [&](const OpenStack& file, ImageRef first, std::size_t count, bool is_last) {
    file.read(first.image, count, out);
    if (is_last) file.check_unchanged();
    out += count * stacks_[first.stack].image_bytes();
  });
}

void StackReader::read_ahead(std::span<const ImageRef> images) const {
  const auto needs_library = [&](ImageRef image) {
    return image.stack >= stacks_.size() || stacks_[image.stack].stride_bytes == 0;
  };
  if (std::ranges::any_of(images, needs_library)) return;
  for_each_run(images, [](const OpenStack& file, ImageRef first, std::size_t count, bool /*is_last*/) {
    file.read_ahead(first.image, count);
  });
}

}  // namespace recfourier::io
