#include "gpu/insert/spectra/spectrum_maker.hpp"

#include <algorithm>
#include <cmath>

namespace recfourier::gpu {

/// The padded 2-D FFT of several images, as rows and then columns, so that the rows of zeros are never transformed.
/// The columns are left to the kernel that writes the samples, if it can do them, and the rows go to cuFFT unless the
/// tiles' plan is wide. For cuFFT, interleaving the images by row makes all their columns one strided batch.
struct SpectrumMaker::Transform {
  Transform(const Plan& plan, const Frame& frame, long long images, cudaStream_t stream)
      : box_px(frame.box_px),
        background_pixels(count_background(box_px)),
        size(frame.padded_px),
        images_per_row(static_cast<int>(images)),
        row_length(size / 2 + 1) {
    const bool checkered = sample_rule(plan, frame).density == Density::checkered;
    in_tiles = TileFftPlan::make(checkered ? box_px : size, stream, checkered);
    if (in_tiles && in_tiles->fft().is_wide()) {
      row_length = divide_up(row_length, 16) * 16;  // Whole cache lines.
      half_done.reserve(images * row_length * box_px);
      return;
    }
    const long long columns = images * row_length;
    along_x.emplace(FftShape{CUFFT_R2C, 1, size, images * box_px, {0, 1, size}, {0, 1, row_length}}, stream);
    rows.reserve(images * box_px * size);
    half_done.reserve(columns * (in_tiles ? box_px : size));
    if (!in_tiles) {
      along_y.emplace(FftShape{CUFFT_C2C, 1, size, columns, {0, columns, 1}, {0, columns, 1}}, stream);
      done.reserve(columns * size);
      half_done.zero(stream);
    }
    work.reserve(std::max(along_x->work_bytes(), along_y ? along_y->work_bytes() : 0));
    along_x->use_work_area(work.data());
    if (along_y) along_y->use_work_area(work.data());
    // Both transforms are out of place and leave their input alone, so the padding is zeroed once.
    rows.zero(stream);
  }

  const float2* run(const StoredImages& images, int first, int count, int reach, const float* backgrounds,
                    cudaStream_t stream) const {
    if (along_x) {
      pad_rows({images, first, size, images_per_row, backgrounds, rows.data()}, count, stream);
      along_x->forward(rows.data(), half_done.data());
    } else if (in_tiles) {
      transform_rows({images, first, images_per_row, row_length, reach, backgrounds, half_done.data()}, count,
                     in_tiles->fft(), stream);
    }
    if (!along_y) return half_done.data();
    along_y->forward(half_done.data(), done.data());
    return done.data();
  }

  int box_px;
  int background_pixels;
  int size;
  int images_per_row;
  int row_length;
  std::optional<FftPlan> along_x;
  std::optional<TileFftPlan> in_tiles;
  std::optional<FftPlan> along_y;
  DeviceArray<std::byte> work;
  DeviceArray<float> rows;
  DeviceArray<float2> half_done;
  DeviceArray<float2> done;
};

SpectrumMaker::SpectrumMaker(const Plan& plan, const BatchSizes& sizes, cudaStream_t stream)
    : plan_(plan),
      fft_images_(static_cast<int>(sizes.fft_images)),
      stream_(stream),
      transform_(std::make_unique<Transform>(plan, plan.frames().front(), fft_images_, stream)),
      backgrounds_(sizes.images),
      samples_(sizes.samples) {
  const OpticsTables tables = optics_tables(plan);
  const bool bare = std::ranges::all_of(tables.groups, [](const OpticsTerms& group) {
    return std::max({group.even_degree, group.odd_degree, group.mtf_offset}) < 0 && !group.premultiplied;
  });
  if (bare) kind_ = SampleKind::side_bands;
  if (plan.settings().ctf == CtfMode::divided) kind_ = SampleKind::divided;
  optics_.assign(tables.groups, stream);
  mtf_gains_.assign(tables.mtf_gains, stream);
}

SpectrumMaker::~SpectrumMaker() = default;

Spectra SpectrumMaker::make(const SpectrumInput& input) {
  const Frame& frame = *input.frame;
  if (transform_->box_px != frame.box_px) {
    check(cudaStreamSynchronize(stream_));
    transform_.reset();
    transform_ = std::make_unique<Transform>(plan_, frame, fft_images_, stream_);
  }
  const SampleRule rule = sample_rule(plan_, frame);
  const SpectrumLayout layout =
      spectrum_layout(frame, input.footprint, rule.density == Density::checkered ? &rule.handover : nullptr);
  samples_.reserve(input.terms.size() * layout.samples);

  const bool subtract = plan_.settings().method == Method::least_squares;
  measure_levels({input.images, subtract ? transform_->background_pixels : 0, input.device_ids, input.device_levels,
                  backgrounds_.data(), input.device_bad_id},
                 input.image_count, stream_);

  std::size_t begin = 0;
  for (int first = 0; first < input.image_count; first += fft_images_) {
    const int count = std::min(fft_images_, input.image_count - first);
    std::size_t end = begin;
    bool plain = true;
    for (; end < input.terms.size() && static_cast<int>(input.terms[end].image) < first + count; ++end) {
      plain = plain && input.terms[end].plain;
    }
    if (end == begin) continue;
    const float2* transforms = transform_->run(input.images, first, count, rule.reach, backgrounds_.data(), stream_);
    write_samples({rule, layout, frame.box_px, frame.padded_px, first, fft_images_, transform_->row_length,
                   spectra_per_image(plan_), transforms, input.device_terms + begin, optics_.data(), mtf_gains_.data(),
                   samples_.data() + begin * layout.samples, plan_.settings().ewald != Ewald::off},
                  static_cast<int>(end - begin), plain ? SampleKind::plain : kind_,
                  transform_->in_tiles ? &transform_->in_tiles->fft() : nullptr, stream_);
    begin = end;
  }
  return {layout, samples_.data()};
}

}  // namespace recfourier::gpu
