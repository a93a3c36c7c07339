#include "gpu/inserter.hpp"

#include <algorithm>
#include <iterator>

#include "recfourier/core/error.hpp"
#include "recfourier/core/scoped_timer.hpp"

namespace recfourier::gpu {

/// One batch on its way through the device.
struct Inserter::Stage {
  DeviceArray<std::byte> pixels;
  DeviceArray<std::uint32_t> ids;
  DeviceArray<SpectrumTerms> terms;
  DeviceArray<ImageLevels> levels;
  DeviceSlices device_slices;
  SliceSet set;
  SortedSlices slices;
  SpectrumInput input{};
  std::uint32_t* bad_id_on_host = nullptr;
  ImageLevels* levels_on_host = nullptr;

  Transfer::Arrival arrival;
  Event cut_out;
  Event begun{cudaEventDefault};
  Event images_read{cudaEventDefault};
  Event inserted{cudaEventBlockingSync};
  bool launched = false;
  double start_s = 0;
};

Inserter::Inserter(Parts parts)
    : parts_(std::move(parts)),
      bad_id_(1),
      bad_id_on_host_(parts_.sizes.stages * sizeof(std::uint32_t)),
      levels_on_host_(parts_.sizes.stages * parts_.sizes.images * sizeof(ImageLevels)) {
  check(cudaMemsetAsync(bad_id_.data(), 0xFF, sizeof kNoBadImage, parts_.stream));
  if (parts_.sizes.cutter_bytes > 0) cutter_.emplace(parts_.transfer, parts_.sizes.cutter_bytes);
  launcher_ = std::thread([this] { launch_all(); });
}

Inserter::~Inserter() {
  {
    const std::scoped_lock lock(mutex_);
    stopping_ = true;
  }
  changed_.notify_all();
  launcher_.join();
}

void Inserter::insert(const Batch& batch, const void* device_images) {
  for (std::size_t first = 0; first < batch.particles.size(); first += parts_.sizes.images) {
    submit(batch, first, std::min(parts_.sizes.images, batch.particles.size() - first), device_images);
  }
}

void Inserter::submit(const Batch& batch, std::size_t first, std::size_t count, const void* device_images) {
  const std::span<const Particle> particles = batch.particles.subspan(first, count);
  const Frame& frame = parts_.plan.batch_frame_of(particles.front().optics);
  SliceSet set = make_slices(parts_.plan, particles);
  if (set.slices.empty()) return;
  const Footprint footprint = footprint_of(parts_.plan, set);
  if (count > 1 && set.spectra.size() * spectrum_layout(frame, footprint).samples > parts_.sizes.samples) {
    // Large scales need more taps, and so a wider apron, than was planned for.
    submit(batch, first, count / 2, device_images);
    submit(batch, first + count / 2, count - count / 2, device_images);
    return;
  }

  Stage& stage = free_stage();
  const ScopedTimer timer(parts_.times.upload_s);
  stage.set = std::move(set);
  stage.slices = SortedSlices(stage.set, parts_.plan.settings().fast);
  std::vector<std::uint32_t> ids(count);
  std::ranges::transform(particles, ids.begin(), [](const Particle& p) { return p.weight == 0 ? kNoBadImage : p.id; });
  Transfer& transfer = parts_.transfer;
  stage.ids.assign(ids, transfer.stream());
  stage.levels.reserve(count);
  stage.terms.assign(stage.set.spectra, transfer.stream());
  stage.device_slices.assign(stage.slices, transfer.stream());

  const std::size_t image_bytes = bytes_per_pixel(batch.format.type) * frame.box_px * frame.box_px;
  const void* pixels = nullptr;
  if (device_images != nullptr) {
    pixels = static_cast<const std::byte*>(device_images) + first * image_bytes;
  } else if (batch.cut_outs != nullptr && cutter_) {
    // Such batches end with a large image, so they differ in size, and growing would wait for the device.
    stage.pixels.reserve(parts_.sizes.images * image_bytes);
    cutter_->cut({particles, batch.format, {}, batch.cut_outs}, frame.box_px, stage.pixels.data(), stage.cut_out);
    pixels = stage.pixels.data();
  } else {
    stage.pixels.reserve(count * image_bytes);
    transfer.upload(batch.read, first, count, image_bytes, stage.pixels.data());
    pixels = stage.pixels.data();
  }
  transfer.mark(stage.arrival);
  stage.input = {&frame,
                 {pixels, batch.format, frame.box_px},
                 static_cast<int>(count),
                 footprint,
                 stage.set.spectra,
                 stage.terms.data(),
                 stage.ids.data(),
                 bad_id_.data(),
                 stage.levels.data()};

  in_flight_.push_back(&stage);
  const std::scoped_lock lock(mutex_);
  stage.launched = false;
  to_launch_.push_back(&stage);
  changed_.notify_all();
}

Inserter::Stage& Inserter::free_stage() {
  const auto finished = [&](const Stage& stage) {
    const std::scoped_lock lock(mutex_);
    return failure_ || (stage.launched && stage.inserted.done());
  };
  while (!in_flight_.empty() && (in_flight_.size() == parts_.sizes.stages || finished(*in_flight_.front()))) {
    const ScopedTimer timer(parts_.times.stalled_s);
    retire(*in_flight_.front());
  }
  for (const auto& stage : stages_) {
    if (std::ranges::find(in_flight_, stage.get()) == in_flight_.end()) return *stage;
  }
  auto stage = std::make_unique<Stage>();
  stage->bad_id_on_host = reinterpret_cast<std::uint32_t*>(bad_id_on_host_.data()) + stages_.size();
  stage->levels_on_host = reinterpret_cast<ImageLevels*>(levels_on_host_.data()) + stages_.size() * parts_.sizes.images;
  return *stages_.emplace_back(std::move(stage));
}

void Inserter::await_launch(const Stage& stage) {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stage.launched || failure_; });
  if (failure_) std::rethrow_exception(failure_);
}

void Inserter::retire(Stage& stage) {
  await_launch(stage);
  stage.inserted.wait();
  if (*stage.bad_id_on_host != kNoBadImage) throw BadImage(*stage.bad_id_on_host);
  std::ranges::copy_if(std::span(stage.levels_on_host, stage.input.image_count), std::back_inserter(parts_.levels),
                       [](const ImageLevels& image) { return image.id != kNoBadImage; });
  parts_.times.start_s += stage.start_s;
  parts_.times.spectra_s += stage.images_read.seconds_since(stage.begun);
  parts_.times.insertion_s += stage.inserted.seconds_since(stage.images_read);
  in_flight_.pop_front();
}

void Inserter::wait(bool to_the_end) {
  if (!to_the_end && !in_flight_.empty()) {
    await_launch(*in_flight_.back());
    in_flight_.back()->images_read.wait();
    return;
  }
  while (!in_flight_.empty()) retire(*in_flight_.front());
}

Inserter::Stage* Inserter::next_to_launch() {
  std::unique_lock lock(mutex_);
  changed_.wait(lock, [&] { return stopping_ || !to_launch_.empty(); });
  if (stopping_) return nullptr;
  Stage* stage = to_launch_.front();
  to_launch_.pop_front();
  return stage;
}

void Inserter::launch_all() {
  try {
    const DeviceScope scope(parts_.device);
    cudaStream_t stream = parts_.stream;
    double start_s = 0;
    auto timer = std::make_unique<ScopedTimer>(start_s);
    SpectrumMaker maker(parts_.plan, parts_.sizes, stream);
    BrickPlan bricks(parts_.plan, parts_.sums, stream);
    timer.reset();

    while (Stage* stage = next_to_launch()) {
      for (const Event& event : stage->arrival) event.precede(stream);
      stage->cut_out.precede(stream);
      stage->begun.record(stream);
      const Spectra spectra = maker.make(stage->input);
      stage->images_read.record(stream);
      drop_constant_images(stage->device_slices.planes.data(), static_cast<int>(stage->slices.planes.size()),
                           stage->terms.data(), stage->levels.data(), stream);
      bricks.insert(stage->set, stage->input.footprint, stage->slices, stage->device_slices, spectra);
      check(cudaMemcpyAsync(stage->bad_id_on_host, bad_id_.data(), sizeof kNoBadImage, cudaMemcpyDeviceToHost, stream));
      check(cudaMemcpyAsync(stage->levels_on_host, stage->levels.data(), stage->input.image_count * sizeof(ImageLevels),
                            cudaMemcpyDeviceToHost, stream));
      stage->inserted.record(stream);
      stage->start_s = std::exchange(start_s, 0);
      if (parts_.started) std::exchange(parts_.started, nullptr)();

      const std::scoped_lock lock(mutex_);
      stage->launched = true;
      changed_.notify_all();
    }
    check(cudaStreamSynchronize(stream));  // The plans must outlive their work.
  } catch (...) {
    const std::scoped_lock lock(mutex_);
    failure_ = std::current_exception();
    changed_.notify_all();
  }
}

}  // namespace recfourier::gpu
