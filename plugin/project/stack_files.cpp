#include "plugin/project/stack_files.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <bit>
#include <cmath>
#include <iterator>
#include <limits>
#include <utility>

#include "recfourier/io/stack_writer.hpp"
#include "recfourier/io/volume_file.hpp"

namespace recfourier {
namespace {

std::uint64_t file_bytes(const io::Stack& stack) { return io::kMrcHeaderBytes + stack.count * stack.image_bytes(); }

/// The largest magnitude, or NaN if there is one. As whole numbers, the bits of magnitudes have that order.
float largest_magnitude(std::span<const float> pixels) {
  std::int32_t largest = 0;
  for (const float pixel : pixels) largest = std::max(largest, std::bit_cast<std::int32_t>(pixel) & 0x7FFFFFFF);
  return std::bit_cast<float>(largest);
}

}  // namespace

StackFiles::StackFiles(const metadata::ProjectionSet& set, std::vector<io::Stack> stacks,
                       std::vector<io::ImageRef> places)
    : set_(set),
      stacks_(std::move(stacks)),
      places_(std::move(places)),
      slots_(stacks_.size()),
      are_many_(stacks_.size() > io::open_output_limit()) {
  if (!are_many_) {
    for (std::size_t stack = 0; stack < stacks_.size(); ++stack) open(stack);
    return;
  }
  std::uint64_t bytes = 0;
  for (const io::Stack& stack : stacks_) bytes += file_bytes(stack);
  io::check_writable(stacks_.front().path, bytes);
}

io::StagedFile& StackFiles::open(std::size_t stack) {
  Slot& slot = slots_[stack];
  const std::lock_guard lock(slot.opening);
  if (slot.file) return *slot.file;
  const io::Stack& header = stacks_[stack];
  io::StagedFile file(header.path);
  file.reserve(file_bytes(header));
  io::write_mrc_stack_header(file, header.box_px, header.count, header.pixel_angstrom, header.format.type);
  return slot.file.emplace(std::move(file));
}

void StackFiles::write(std::span<const Particle> particles, std::span<const float> images) {
  const std::size_t pixels = images.size() / particles.size();
  for (std::size_t first = 0, end = 0; first < particles.size(); first = end) {
    const io::ImageRef start = places_[particles[first].id];
    for (io::ImageRef next = start; end < particles.size() && places_[particles[end].id] == next; ++next.image, ++end) {
      check_pixels(particles[end], images.subspan(end * pixels, pixels));
    }
    const io::Stack& stack = stacks_[start.stack];
    Error::about(Subject::output_file, [&] {
      io::StagedFile& file = open(start.stack);
      io::write_pixels(file, io::kMrcHeaderBytes + start.image * stack.image_bytes(),
                       images.subspan(first * pixels, (end - first) * pixels), stack.format.type);
      if ((slots_[start.stack].written += end - first) == stack.count && are_many_) file.close();
    });
  }
}

void StackFiles::check_pixels(const Particle& particle, std::span<const float> image) {
  const bool is_half = stacks_.front().format.type == PixelType::float16;
  const float largest = largest_magnitude(image);
  if (largest >= io::kSmallestFloat16) has_normal_pixel_ = true;
  if (largest <= (is_half ? io::kLargestFloat16 : std::numeric_limits<float>::max())) return;
  throw Error(Subject::images,
              fmt::format("the image for {} of {} reaches {:g}, which {}", set_.list_rows({&particle.id, 1}),
                          set_.table, largest,
                          std::isfinite(largest) ? "float16 cannot hold: leave out --float16"
                                                 : "no file can hold: check the map's values and the row's B factor"));
}

void StackFiles::remark(Observer& observer) const {
  if (stacks_.front().format.type != PixelType::float16 || has_normal_pixel_) return;
  observer.warning(fmt::format("every pixel is below {:.1e}, where float16 loses its digits: leave out --float16",
                               io::kSmallestFloat16));
}

std::vector<std::string> StackFiles::commit(std::vector<io::StagedFile> others) {
  std::vector<io::StagedFile> files;
  files.reserve(slots_.size() + others.size());
  for (Slot& slot : slots_) files.push_back(std::move(slot.file).value());
  std::ranges::move(others, std::back_inserter(files));
  std::vector<std::string> names(files.size());
  std::ranges::transform(files, names.begin(), &io::StagedFile::path);
  Error::about(Subject::output_file, [&] { io::commit_all(files); });
  return names;
}

}  // namespace recfourier
