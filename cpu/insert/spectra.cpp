#include "cpu/insert/spectra.hpp"

#include <algorithm>
#include <optional>

#include "recfourier/core/error.hpp"

namespace recfourier::cpu {
namespace {

/// Small images are read several at a time, to save system calls.
constexpr std::size_t kReadBytes = std::size_t{128} << 10;

/// Without a CTF, and with one pixel size, every spectrum's weights are the density.
bool has_own_weights(const Plan& plan) { return plan.settings().ctf != CtfMode::none || plan.shares_batch_frames(); }

std::size_t image_floats(const Frame& frame) { return Scratch::aligned(std::size_t{1} * frame.box_px * frame.box_px); }
std::size_t stored_floats(const Frame& frame) { return std::max(image_floats(frame), kReadBytes / sizeof(float)); }
std::size_t transform_floats(const Frame& frame) { return column_floats(frame.padded_px, frame.reach + 1); }

}  // namespace

struct SpectrumStore::Workspace {
  float* stored;
  float* pixels;
  float* transform;
  float* scratch;
};

SpectrumStore::SpectrumStore(const Plan& plan, const Frame& frame, const OpticsTables& optics, const Kernels& kernels,
                             std::size_t capacity, int workers)
    : kernels_(kernels),
      frame_(frame),
      rule_(sample_rule(plan, frame)),
      optics_(optics),
      // Scattering inserts each sample and its mirror image, which would count the column px = 0 twice.
      axis_share_(plan.settings().fast ? 1 : 0.5F),
      own_weights_(has_own_weights(plan)),
      layout_(rule_, axis_share_, own_weights_),
      image_(frame, rule_, kernels.lanes),
      background_mask_(image_floats(frame)),
      background_pixels_(plan.settings().method == Method::least_squares ? count_background(frame.box_px) : 0),
      spectrum_floats_(spectrum_bytes(plan, frame) / sizeof(float)),
      capacity_(capacity),
      spectra_(capacity * spectrum_floats_),
      workers_(workers),
      scratch_(workers, worker_bytes(frame) / sizeof(float)) {
  const int box = frame.box_px;
  for (int i = 0; i < box * box; ++i) background_mask_[i] = is_background(i / box, i % box, box) ? 1 : 0;
}

std::size_t SpectrumStore::spectrum_bytes(const Plan& plan, const Frame& frame) {
  const std::size_t channels = has_own_weights(plan) ? 3 : 2;
  return channels * kTileSamples * sizeof(float) * TileLayout::count_tiles(sample_rule(plan, frame));
}

std::size_t SpectrumStore::worker_bytes(const Frame& frame) {
  return sizeof(float) * (stored_floats(frame) + image_floats(frame) + transform_floats(frame) +
                          column_scratch_floats(frame.padded_px));
}

SpectrumStore::Workspace SpectrumStore::workspace(int worker) {
  float* stored = scratch_.of(worker);
  float* pixels = stored + stored_floats(frame_);
  float* transform = pixels + image_floats(frame_);
  return {stored, pixels, transform, transform + transform_floats(frame_)};
}

Spectrum SpectrumStore::spectrum(std::size_t index) const {
  const float* values = spectra_.data() + index * spectrum_floats_;
  return {values, own_weights_ ? values + 2 * kTileSamples : tiles().density};
}

std::vector<ImageLevels> SpectrumStore::append(const Batch& batch, std::size_t first,
                                               std::span<const SpectrumTerms> terms, std::size_t host_images) {
  const std::size_t image_bytes = bytes_per_pixel(batch.format.type) * frame_.box_px * frame_.box_px;
  const std::size_t workers = std::clamp<std::size_t>(host_images, 1, workers_);
  const std::size_t most_images =
      std::clamp<std::size_t>(std::min(kReadBytes / image_bytes, host_images / workers), 1, 8);

  // A task reads consecutive images. It is named by the first of its spectra.
  std::vector<std::size_t> starts;
  for (std::size_t i = 0; i < terms.size(); ++i) {
    if (i == 0 || terms[i].image > terms[i - 1].image + 1 ||
        terms[i].image >= terms[starts.back()].image + most_images) {
      starts.push_back(i);
    }
  }
  starts.push_back(terms.size());

  claim_pages(std::span(spectra_).subspan(size_ * spectrum_floats_, terms.size() * spectrum_floats_), workers_);
  std::vector<ImageLevels> levels(terms.size());
  std::vector<std::optional<std::uint32_t>> bad_ids(workers);
  parallel_for(static_cast<int>(starts.size()) - 1, static_cast<int>(workers), [&](int task, int worker) {
    const Workspace space = workspace(worker);
    auto* stored = reinterpret_cast<std::byte*>(space.stored);
    const std::size_t first_image = terms[starts[task]].image;
    batch.read(first + first_image, terms[starts[task + 1] - 1].image + 1 - first_image, stored);
    for (std::size_t i = starts[task]; i < starts[task + 1]; ++i) {
      const std::size_t image = terms[i].image;
      if (i == starts[task] || image != terms[i - 1].image) {
        const std::uint32_t id = batch.particles[first + image].id;
        const PixelTotals totals = transform_image(stored + (image - first_image) * image_bytes, batch.format, space);
        if (!totals.is_finite()) bad_ids[worker] = std::min(id, bad_ids[worker].value_or(id));
        levels[i] = totals.levels(id, frame_.box_px);
      } else {
        levels[i] = levels[i - 1];
      }
      write_spectrum(terms[i], space.transform, size_ + i);
    }
  });
  std::erase(bad_ids, std::nullopt);
  if (!bad_ids.empty()) throw BadImage(std::min_element(bad_ids.begin(), bad_ids.end())->value_or(0));
  size_ += terms.size();
  return levels;
}

PixelTotals SpectrumStore::transform_image(const std::byte* stored, PixelFormat format, const Workspace& space) const {
  const int count = frame_.box_px * frame_.box_px;
  const bool is_native = format.type == PixelType::float32 && !format.swapped;
  if (!is_native) decode_pixels(stored, format, {space.pixels, static_cast<std::size_t>(count)});
  const float* pixels = is_native ? reinterpret_cast<const float*>(stored) : space.pixels;
  const PixelTotals totals = kernels_.pixel_totals(pixels, background_mask_.data(), count);
  kernels_.forward_image(image_.shape(), pixels, totals.background(background_pixels_), space.transform, space.scratch);
  return totals;
}

void SpectrumStore::write_spectrum(const SpectrumTerms& terms, const float* columns, std::size_t index) {
  float* values = spectra_.data() + index * spectrum_floats_;
  float* weights = own_weights_ ? values + 2 * kTileSamples : nullptr;
  const SampleSource source{rule_, terms, &optics_.groups[terms.optics], optics_.mtf_gains.data()};
  if (rule_.ctf == CtfMode::divided) {
    divided_samples(source, columns, values, weights);
  } else {
    kernels_.make_samples(source, image_.shape(), columns, tiles(), values, weights);
  }
}

// --useCTF needs its phase in 64 bits, so it goes one sample at a time.
void SpectrumStore::divided_samples(const SampleSource& source, const float* columns, float* values,
                                    float* weights) const {
  const int lanes = kernels_.lanes;
  const std::size_t block_floats = plane_floats(frame_.padded_px + kSpareBlocks, lanes, lanes);
  for (int tile = 0; tile < tiles().count; ++tile) {
    const auto first_px = static_cast<int>(tiles().px[tile]);
    const auto first_py = static_cast<int>(tiles().py[tile]);
    const float* column = columns + first_px / lanes * block_floats + first_px % lanes;
    for (int i = 0; i < kTileSamples; ++i) {
      const int px = first_px + i % kTileEdge;
      const int py = first_py + static_cast<int>(tiles().sample_dy[i]);
      Sample sample{};
      if (rule_.keeps(px, py) && source.terms.keeps(px, py)) {
        const int row = first_py + i / kTileEdge * tiles().row_step;
        const float* at = column + image_.shape().row_position[row] * 2 * lanes + i % kTileEdge;
        sample = make_sample<false>(rule_, source.terms, source.optics, source.mtf_gains, px, py, at[0], at[lanes]);
      }
      const float share = px == 0 ? axis_share_ : 1;
      values[tile * tiles().value_stride + i] = share * sample.re;
      values[tile * tiles().value_stride + kTileSamples + i] = share * sample.im;
      weights[tile * tiles().weight_stride + i] = share * sample.weight;
    }
  }
}

}  // namespace recfourier::cpu
