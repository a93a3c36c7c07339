#include "gpu/project/comparer.hpp"

#include <algorithm>
#include <future>

#include "gpu/project/comparison_kernels.hpp"
#include "gpu/project/map_transformer.hpp"

namespace recfourier::gpu {
namespace {

/// The threads that read wait for each other at the end of each stage, so it is several transforms long.
constexpr std::size_t kTransformsPerStage = 8;

std::size_t pixels_of(Grid frame) { return std::size_t{1} * frame.size * frame.size; }

FftShape forward_shape(Grid frame, long long images) {
  const long long size = frame.size;
  const long long length = frame.row_length();
  return {CUFFT_R2C, 2, size, images, {size, 1, size * size}, {length, 1, size * length}};
}

}  // namespace

Comparer::Comparer(int box_px, const ProjectorOptions& options, int device, cudaStream_t stream)
    : frame_{box_px},
      device_(device),
      stream_(stream),
      capacity_(batch_images(frame_)),
      fft_(forward_shape(frame_, static_cast<long long>(capacity_)), stream),
      work_(fft_.work_bytes()),
      frames_(capacity_ * pixels_of(frame_)),
      transforms_(capacity_ * frame_.plane_voxels()),
      slices_(transforms_.size()),
      transfer_(device, options.threads, sizeof(float) * pixels_of(frame_), options.compared_images) {
  fft_.use_work_area(work_.data());
  frames_.zero(stream);  // The transform always takes a whole batch.
  const ShellSamples samples(box_px);
  places_.assign(samples.places, stream);
  starts_.assign(samples.starts, stream);
}

std::size_t Comparer::bytes(int box_px) {
  const Grid frame{box_px};
  const std::size_t staged_bytes = sizeof(float) * pixels_of(frame) + sizeof(View) + sizeof(ShellSums) * box_px;
  return batch_images(frame) * (3 * sizeof(float2) * frame.plane_voxels() + 2 * kTransformsPerStage * staged_bytes) +
         fft_work_bytes(frame, batch_images(frame)) + sizeof(std::uint32_t) * pixels_of(frame);
}

void Comparer::run(const Batch& batch, const Plan& plan, const Slicer& slice, std::span<ShellSums> sums) {
  const std::size_t total = batch.particles.size();
  const std::size_t each = capacity_ * kTransformsPerStage;
  const std::size_t shells = shell_count(frame_.size);
  std::future<void> working;
  for (std::size_t first = 0; first < total; first += each) {
    const std::size_t count = std::min(each, total - first);
    Stage& stage = stages_[first / each % 2];
    send(batch, plan, first, count, stage);
    if (working.valid()) working.get();
    working = std::async(std::launch::async, [&, &stage = stage, first, count] {
      const DeviceScope scope(device_);
      start(batch.format, count, slice, stage);
      stage.sums.fetch(sums.subspan(first * shells, count * shells), stream_);
    });
  }
  if (working.valid()) working.get();
}

void Comparer::send(const Batch& batch, const Plan& plan, std::size_t first, std::size_t count, Stage& stage) {
  const std::size_t image_bytes = pixels_of(frame_) * bytes_per_pixel(batch.format.type);
  stage.pixels.reserve(count * image_bytes);
  stage.sums.reserve(count * shell_count(frame_.size));
  auto views = std::async(std::launch::async, [&] { return make_views(plan, batch.particles.subspan(first, count)); });
  transfer_.upload(batch.read, first, count, image_bytes, stage.pixels.data());
  stage.views.assign(views.get(), transfer_.stream());
  transfer_.mark(stage.arrival);
}

void Comparer::start(PixelFormat format, std::size_t count, const Slicer& slice, Stage& stage) {
  const std::size_t image_bytes = pixels_of(frame_) * bytes_per_pixel(format.type);
  const int shells = shell_count(frame_.size);
  stage.arrival.precede(stream_);
  for (std::size_t first = 0; first < count; first += capacity_) {
    const auto images = static_cast<int>(std::min(capacity_, count - first));
    centre_images({stage.pixels.data() + first * image_bytes, format, frame_.size}, images, frames_.data(), stream_);
    fft_.forward(frames_.data(), transforms_.data());
    slice(stage.views.data() + first, images, slices_.data());
    sum_shells({transforms_.data(), slices_.data(), frame_, places_.data(), starts_.data(), shells,
                stage.sums.data() + first * shells},
               images, stream_);
  }
}

}  // namespace recfourier::gpu
