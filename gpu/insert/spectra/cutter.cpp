#include "gpu/insert/spectra/cutter.hpp"

#include <algorithm>

#include "recfourier/core/error.hpp"

namespace recfourier::gpu {

std::size_t Cutter::buffer_bytes(std::size_t source_bytes, std::size_t budget_bytes) {
  // All the threads share the reading of a buffer and then wait for each other, so it holds several images if it can.
  constexpr std::size_t kGoodBytes = std::size_t{512} << 20;
  constexpr std::size_t kMostSources = 64;
  if (source_bytes == 0 || kBuffers * source_bytes > budget_bytes / 2) return 0;
  const std::size_t good_bytes = std::min(kGoodBytes, budget_bytes / 8 / kBuffers);
  return source_bytes * std::clamp<std::size_t>(good_bytes / source_bytes, 1, kMostSources);
}

Cutter::Cutter(Transfer& transfer, std::size_t buffer_bytes) : transfer_(transfer), buffer_bytes_(buffer_bytes) {}

const Cutter::Source* Cutter::held(const CutOut& place) const {
  const auto found = std::ranges::find(sources_, place.source, &Source::number);
  return found == sources_.end() ? nullptr : &*found;
}

void Cutter::cut(const Batch& batch, int box_px, std::byte* images, const Event& done) {
  const std::size_t pixel_bytes = bytes_per_pixel(batch.format.type);
  const std::size_t image_bytes = pixel_bytes * box_px * box_px;
  std::vector<CutOut> places;
  for (const Particle& particle : batch.particles) {
    const CutOut& place = places.emplace_back(batch.cut_outs->place(particle).value_or(CutOut{}));
    if (std::min(place.x_px, place.y_px) < 0 || place.x_px + box_px > place.source_width_px ||
        place.y_px + box_px > place.source_height_px) {
      throw Error("a particle does not lie inside the image that it is cut from");
    }
  }
  squares_.reserve(places.size());

  std::vector<Square> squares;
  for (std::size_t first = 0; first < places.size(); first += squares.size()) {
    if (held(places[first]) == nullptr) {
      send_next({batch.particles.subspan(first), batch.format, {}, batch.cut_outs}, std::span(places).subspan(first),
                image_bytes);
    }
    squares.clear();
    for (const CutOut& place : std::span(places).subspan(first)) {
      const Source* source = held(place);
      if (source == nullptr) break;
      const std::size_t pitch = place.source_width_px;
      squares.push_back({source->first_byte / pixel_bytes + place.y_px * pitch + place.x_px, pitch});
    }
    squares_.assign(squares, stream_.get());
    arrival_.precede(stream_.get());
    const Buffer& buffer = buffers_[current_];
    cut_squares({buffer.bytes.data(), squares_.data(), box_px, images + first * image_bytes},
                static_cast<int>(squares.size()), pixel_bytes, stream_.get());
    buffer.unused.record(stream_.get());
  }
  done.record(stream_.get());
}

void Cutter::send_next(const Batch& batch, std::span<const CutOut> places, std::size_t piece_bytes) {
  sources_.clear();
  std::size_t total_bytes = 0;
  for (std::size_t i = 0; i < places.size(); ++i) {
    if (held(places[i]) != nullptr) continue;
    const std::size_t bytes =
        bytes_per_pixel(batch.format.type) * places[i].source_width_px * places[i].source_height_px;
    if (total_bytes + bytes > buffer_bytes_) break;
    sources_.push_back({places[i].source, &batch.particles[i], total_bytes, bytes});
    total_bytes += bytes;
  }
  if (sources_.empty()) throw Error("an image to cut particles from is larger than was announced");

  current_ = (current_ + 1) % kBuffers;
  Buffer& buffer = buffers_[current_];
  buffer.unused.wait();
  // Transfer moves whole particle images, so the sources go as a row of pieces of that size.
  buffer.bytes.reserve(buffer_bytes_ + piece_bytes);
  const auto read = [&](std::size_t first, std::size_t count, std::byte* out) {
    const std::size_t begin = first * piece_bytes;
    for (const Source& source : sources_) {
      const std::size_t from = std::max(begin, source.first_byte);
      const std::size_t to = std::min(begin + count * piece_bytes, source.first_byte + source.bytes);
      if (from < to)
        batch.cut_outs->read_source(*source.particle, from - source.first_byte, {out + (from - begin), to - from});
    }
  };
  transfer_.upload(read, 0, divide_up(total_bytes, piece_bytes), piece_bytes, buffer.bytes.data());
  transfer_.mark(arrival_);
}

}  // namespace recfourier::gpu
