#include "gpu/sizes.hpp"

#include <algorithm>

#include "gpu/brick_kernels.hpp"
#include "gpu/cuda_support.hpp"
#include "gpu/cutter.hpp"
#include "recfourier/core/finish.hpp"
#include "recfourier/core/slices.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::gpu {
namespace {

constexpr std::size_t kVoxelBytes = sizeof(float2) + sizeof(float);

/// cuFFT's work area, as a multiple of its data. Sizes with a prime factor above 7 may take Bluestein's route.
std::size_t fft_work_factor(int size) {
  for (const int prime : {2, 3, 5, 7}) {
    while (size % prime == 0) size /= prime;
  }
  return size == 1 ? 1 : 8;
}

/// The bytes that do not depend on the batch, and those for each image in each kind of buffer.
struct Costs {
  explicit Costs(const Plan& plan) : spectra(spectra_per_image(plan)), slices(slices_per_image(plan)) {
    for (const Frame& frame : plan.frames()) {
      // One tap more than the blob needs leaves room for magnifications and scales near 1.
      const int taps = static_cast<int>(2 * plan.blob().shape().radius_voxels / frame.spacing_voxels) + 2;
      spectrum_samples = std::max(spectrum_samples, spectrum_layout(frame, taps).samples);
      const std::size_t transform_bytes = Grid{frame.padded_px}.plane_voxels() * sizeof(float2);
      fft_bytes = std::max(fft_bytes, transform_bytes * (3 + fft_work_factor(frame.padded_px)));
    }
    const std::size_t sample_bytes = plan.settings().ctf == CtfMode::none ? sizeof(float2) : kVoxelBytes;
    spectra_bytes = spectra * spectrum_samples * sample_bytes;
    stage_bytes =
        largest_image_bytes(plan) + spectra * sizeof(SpectrumTerms) + slices * kBytesPerSlice + sizeof(ImageLevels) + 8;
    // The common weights, the optics, the lists of bricks, and a plane for add_planes().
    fixed_bytes = spectrum_samples * sizeof(float) + plan.optics().size() * sizeof(OpticsTerms) +
                  plan.grid().voxels() / 64 + plan.grid().plane_voxels() * kVoxelBytes;
  }

  std::size_t total_bytes(const BatchSizes& sizes) const {
    return fixed_bytes + sizes.fft_images * fft_bytes + sizes.images * (spectra_bytes + sizes.stages * stage_bytes);
  }

  /// Enough images to hide the launches, and no more.
  std::size_t good_fft_images() const {
    const std::size_t images = (std::size_t{512} << 20) / fft_bytes;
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

SpectrumLayout spectrum_layout(const Frame& frame, int taps) {
  // Taps lie within taps / 2 of the voxel along each axis, so within 0.71 · taps of it.
  const double reach = 0.71 * taps + 0.01;
  const double rim = std::sqrt(frame.radius_sq) + reach;
  SpectrumLayout layout{};
  layout.left = taps / 2 + 1;
  layout.extent = static_cast<int>(rim + taps / 2.0) + 1;
  // An odd multiple of four spreads the rows under a warp over the cache's banks.
  layout.pitch = divide_up(layout.left + layout.extent + 1 - 4, 8) * 8 + 4;
  layout.written_sq = static_cast<int>((rim + reach + 1) * (rim + reach + 1));
  layout.rim_sq = static_cast<float>(rim * rim);
  layout.origin = std::size_t{1} * layout.extent * layout.pitch + layout.left;
  layout.samples = (std::size_t{2} * layout.extent + 1) * layout.pitch;
  return layout;
}

std::size_t largest_image_bytes(const Plan& plan) {
  const std::size_t box = std::ranges::max(plan.frames(), {}, &Frame::box_px).box_px;
  return box * box * sizeof(float);
}

BatchSizes batch_sizes(const Plan& plan, std::size_t budget_bytes, std::size_t expected_images,
                       std::size_t source_bytes) {
  // Each batch adds to the whole grid once, which is a small part of the work from a few thousand slices on.
  constexpr std::size_t kMostImages = 4096;
  constexpr std::size_t kMostSlices = 32768;
  constexpr std::size_t kMostStages = 8;
  const Costs costs(plan);
  const std::size_t wanted =
      std::clamp<std::size_t>(std::min(expected_images, kMostSlices / costs.slices), 1, kMostImages);
  BatchSizes sizes;
  const std::size_t least_bytes = costs.total_bytes({});
  const std::size_t cutter_extra = Cutter::kBuffers * largest_image_bytes(plan) + wanted * sizeof(Square);
  sizes.cutter_bytes =
      Cutter::buffer_bytes(source_bytes, budget_bytes - std::min(budget_bytes, least_bytes + cutter_extra));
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

FinishSizes finish_sizes(Grid grid) {
  constexpr std::size_t kBytesPerCall = std::size_t{72} << 20;
  FinishSizes sizes{};
  sizes.planes_per_call = static_cast<int>(
      std::clamp<std::size_t>(kBytesPerCall / (grid.plane_voxels() * sizeof(float2)), 1, divide_up(grid.size, 8)));
  // An even count keeps every call's real planes aligned as complex numbers.
  sizes.planes_per_call += sizes.planes_per_call % 2;
  sizes.calls = divide_up(grid.size, sizes.planes_per_call);
  sizes.columns_per_call = divide_up(grid.plane_voxels(), std::size_t{16} * sizes.calls) * 16;
  sizes.plane_stride = sizes.columns_per_call * sizes.calls;
  sizes.spectrum_size = sizes.plane_stride * sizes.planes_per_call * sizes.calls;
  sizes.real_size = std::size_t{1} * sizes.planes_per_call * grid.size * grid.size;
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

  const FinishSizes sizes = finish_sizes(grid);
  const std::size_t box = plan.map_box();
  const std::size_t slots = plan.settings().refine_steps > 0 ? kSlotCount : 1;
  const std::size_t call_bytes = sizes.plane_stride * sizes.planes_per_call * sizeof(float2);
  const std::size_t table_bytes = 8 * grid.plane_voxels() * sizeof(double);
  need.last_finish_bytes = sizes.spectrum_size * sizeof(float2) +
                           (sizes.real_size + slots * box * box * box) * sizeof(float) +
                           call_bytes * fft_work_factor(grid.size) + table_bytes;
  need.finish_bytes = need.last_finish_bytes + grid.voxels() * kVoxelBytes;
  return need;
}

}  // namespace recfourier::gpu
