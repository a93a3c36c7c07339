#include "gpu/sizes.hpp"

#include <algorithm>

#include "gpu/finish/finish_sizes.hpp"
#include "gpu/insert/brick_kernels.hpp"
#include "gpu/insert/spectra/cutter.hpp"
#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/slices.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::gpu {
namespace {

/// The bytes that do not depend on the batch, and those for each image in each kind of buffer.
struct Costs {
  explicit Costs(const Plan& plan) : spectra(spectra_per_image(plan)), slices(slices_per_image(plan)) {
    for (const Frame& frame : plan.batch_frames()) {
      // A little more than the blob needs leaves room for magnifications and scales near 1, and for bent slices.
      const auto spread = static_cast<float>(1.2 * plan.blob().shape().radius_voxels / frame.spacing_voxels);
      const float bend = plan.settings().ewald == Ewald::off ? 0 : 0.04F * static_cast<float>(frame.reach);
      const Footprint usual{
          .taps = static_cast<int>(2 * spread) + 1, .spread_samples = spread, .drift_samples = 1.5F * spread + bend};
      spectrum_samples = std::max(spectrum_samples, spectrum_layout(frame, usual).samples);
      const std::size_t transform_bytes = Grid{frame.padded_px}.plane_voxels() * sizeof(float2);
      fft_bytes = std::max(fft_bytes, transform_bytes * (3 + fft_work_factor(frame.padded_px)));
    }
    spectra_bytes = spectra * spectrum_samples * sizeof(uint2);
    stage_bytes =
        largest_image_bytes(plan) + spectra * sizeof(SpectrumTerms) + slices * kBytesPerSlice + sizeof(ImageLevels) + 8;
    // The optics, the lists of bricks, and a plane for add_planes().
    fixed_bytes = plan.optics().size() * sizeof(OpticsTerms) + plan.grid().voxels() / 32 +
                  plan.grid().plane_voxels() * kVoxelBytes;
  }

  std::size_t total_bytes(const BatchSizes& sizes) const {
    return fixed_bytes + sizes.fft_images * fft_bytes + sizes.images * (spectra_bytes + sizes.stages * stage_bytes);
  }

  /// Enough images to hide the launches, and no more.
  std::size_t good_fft_images() const {
    const std::size_t images = (std::size_t{2} << 30) / fft_bytes;
    return std::clamp<std::size_t>(images >= 16 ? images / 16 * 16 : images, 1, 1024);
  }

  std::size_t spectra;
  std::size_t slices;
  std::size_t spectrum_samples = 0;
  std::size_t fft_bytes = 0;
  std::size_t spectra_bytes = 0;
  std::size_t stage_bytes = 0;
  std::size_t fixed_bytes = 0;
};

}  // namespace

std::size_t largest_image_bytes(const Plan& plan) {
  const std::size_t box = std::ranges::max(plan.frames(), {}, &Frame::box_px).box_px;
  return box * box * sizeof(float);
}

BatchSizes batch_sizes(const Plan& plan, std::size_t budget_bytes, const BackendOptions& options) {
  // Each batch adds to the whole grid once, which is a small part of the work from a few thousand slices on.
  // But the GPU waits for the first one, and the host for the last, so only a long job gets the largest.
  // Many classes have as many grids to add to, so their batches are larger.
  const Costs costs(plan);
  const std::size_t expected_images = options.expected_images;
  const std::size_t least_spectra = std::max<std::size_t>(4096, std::size_t{640} * options.sum_count);
  const std::size_t most_images = std::clamp(expected_images / 32, divide_up(least_spectra, costs.spectra),
                                             divide_up(2 * least_spectra, costs.spectra));
  constexpr std::size_t kMostSlices = 32768;
  constexpr std::size_t kMostStages = 8;
  const std::size_t wanted =
      std::clamp<std::size_t>(std::min(expected_images, kMostSlices / costs.slices), 1, most_images);
  BatchSizes sizes;
  const std::size_t least_bytes = costs.total_bytes({});
  const std::size_t cutter_extra = Cutter::kBuffers * largest_image_bytes(plan) + wanted * sizeof(Square);
  sizes.cutter_bytes =
      Cutter::buffer_bytes(options.source_bytes, budget_bytes - std::min(budget_bytes, least_bytes + cutter_extra));
  if (sizes.cutter_bytes > 0) budget_bytes -= Cutter::kBuffers * sizes.cutter_bytes + cutter_extra;
  const std::size_t spare_bytes = budget_bytes - std::min(budget_bytes, least_bytes);

  sizes.fft_images = std::min({costs.good_fft_images(), wanted, 1 + spare_bytes / 8 / costs.fft_bytes});
  const auto grow = [&](std::size_t& count, std::size_t bytes_each, std::size_t most) {
    count = std::min(most, count + (budget_bytes - std::min(budget_bytes, costs.total_bytes(sizes))) / bytes_each);
  };
  grow(sizes.stages, costs.stage_bytes, 2);
  grow(sizes.images, costs.spectra_bytes + sizes.stages * costs.stage_bytes, wanted);
  // More stages let reading run ahead while cuFFT compiles its kernels, which it does the first time it meets a size.
  grow(sizes.stages, sizes.images * costs.stage_bytes, kMostStages);
  sizes.fft_images = std::min(sizes.fft_images, sizes.images);
  sizes.samples = sizes.images * costs.spectra * costs.spectrum_samples;
  return sizes;
}

MemoryNeed memory_need(const Plan& plan) {
  const Grid grid = plan.grid();
  const Costs costs(plan);
  MemoryNeed need;
  need.plane_bytes = grid.plane_voxels() * kVoxelBytes;
  need.least_batch_bytes = costs.total_bytes({});
  const std::size_t good_images = divide_up<std::size_t>(256, costs.slices);
  need.good_batch_bytes =
      costs.total_bytes({.images = good_images, .fft_images = divide_up(good_images, 16), .stages = 2});

  const FinishSizes sizes(plan);
  need.last_finish_bytes = sizes.buffer_bytes() + sizes.bulk_bytes(false, true);
  need.finish_bytes = sizes.buffer_bytes() + sizes.bulk_bytes(true, false);
  need.spilling_finish_bytes = sizes.buffer_bytes() + need.plane_bytes;
  return need;
}

}  // namespace recfourier::gpu
