#include "cpu/batch_budget.hpp"

#include <algorithm>
#include <cmath>

#include "cpu/insert/inserter.hpp"
#include "cpu/insert/spectra.hpp"
#include "recfourier/core/slices.hpp"

namespace recfourier::cpu {

BatchCosts::BatchCosts(const Plan& plan, const Frame& frame)
    : worker_bytes_(SpectrumStore::worker_bytes(frame) + brick_bytes(plan)) {
  const std::size_t spectra = spectra_per_image(plan);
  const std::size_t slices = slices_per_image(plan);
  slices_at_once_ = std::min(slices, 8 * spectra);
  image_bytes_ = spectra * (SpectrumStore::spectrum_bytes(plan, frame) + sizeof(SpectrumTerms)) +
                 slices * 4 * sizeof(Slice) + slices_at_once_ * slice_bytes(plan, frame);

  // Every batch ends with a pass over the whole grid, which costs as much as inserting about P / 2 slices. A slice of
  // the checkerboard costs half as much, and its longer tiles make the bricks overlap twice as much.
  const std::size_t step = row_step(sample_rule(plan, frame));
  const std::size_t pass_slices = std::max<std::size_t>(plan.grid().size * step * step, 256) / 2;
  pass_images_ = static_cast<double>(pass_slices) / static_cast<double>(std::min(slices, 4 * spectra));
  const std::size_t most_bytes = std::max(std::size_t{6} << 30, 3 * sizeof(float) * plan.grid().voxels() / 2);
  good_images_ =
      std::max<std::size_t>(std::min(static_cast<std::size_t>(16 * pass_images_), most_bytes / image_bytes_), 1);
}

// The first worker and the first image come first. Images then get three quarters of the rest.

std::size_t BatchCosts::good_bytes(int threads) const {
  const std::size_t more_images = (good_images_ - 1) * image_bytes_;
  return least_bytes() + more_images + std::max(more_images / 3 + 4, (threads - 1) * worker_bytes_);
}

BatchBudget BatchCosts::fit(std::size_t bytes, int threads, std::size_t expected_images) const {
  const std::size_t spare = bytes - std::min(bytes, least_bytes());
  const std::size_t expected = std::max<std::size_t>(expected_images, 1);
  // In a virtual machine, the first touch of an image's memory costs about a third as much as inserting it. A job of n
  // images then takes least with batches of √(3 n · pass).
  const auto balanced = static_cast<std::size_t>(std::sqrt(3 * static_cast<double>(expected) * pass_images_));
  const std::size_t wanted = std::clamp(balanced, (good_images_ + 1) / 2, good_images_);
  // Equal batches are no more than full ones, and take less memory.
  const std::size_t batches = (expected - 1) / std::min(1 + spare / 4 * 3 / image_bytes_, wanted) + 1;
  const std::size_t images = (expected - 1) / batches + 1;
  const std::size_t workers = 1 + (spare - (images - 1) * image_bytes_) / worker_bytes_;
  return {images, images * slices_at_once_, static_cast<int>(std::min<std::size_t>(workers, threads))};
}

}  // namespace recfourier::cpu
