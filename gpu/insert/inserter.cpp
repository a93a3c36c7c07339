#include "gpu/insert/inserter.hpp"

#include <algorithm>
#include <future>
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

  Event arrival;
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

std::optional<Footprint> Inserter::send_slices(Stage& stage, std::span<const Particle> particles) const {
  const DeviceScope scope(parts_.device);
  const Frame& frame = parts_.plan.batch_frame_of(particles.front().optics);
  stage.set = make_slices(parts_.plan, particles);
  const Footprint footprint = footprint_of(parts_.plan, stage.set);
  const std::size_t samples = stage.set.spectra.size() * spectrum_layout(frame, footprint).samples;
  if (particles.size() > 1 && samples > parts_.sizes.samples) return std::nullopt;

  stage.slices = SortedSlices(stage.set, parts_.plan.settings().fast);
  std::vector<std::uint32_t> ids(particles.size());
  std::ranges::transform(particles, ids.begin(), [](const Particle& p) { return p.weight == 0 ? kNoBadImage : p.id; });
  cudaStream_t stream = parts_.transfer.stream();
  stage.ids.assign(ids, stream);
  stage.levels.reserve(particles.size());
  stage.terms.assign(stage.set.spectra, stream);
  stage.device_slices.assign(stage.slices, stream);
  return footprint;
}

const void* Inserter::send_pixels(Stage& stage, const Batch& batch, std::size_t first, std::size_t count,
                                  const void* device_images) {
  const std::span<const Particle> particles = batch.particles.subspan(first, count);
  const int box_px = parts_.plan.batch_frame_of(particles.front().optics).box_px;
  const std::size_t image_bytes = bytes_per_pixel(batch.format.type) * box_px * box_px;
  if (device_images != nullptr) return static_cast<const std::byte*>(device_images) + first * image_bytes;
  if (batch.cut_outs != nullptr && cutter_) {
    // Such batches end with a large image, so they differ in size, and growing would wait for the device.
    stage.pixels.reserve(parts_.sizes.images * image_bytes);
    cutter_->cut({particles, batch.format, {}, batch.cut_outs}, box_px, stage.pixels.data(), stage.cut_out);
  } else {
    stage.pixels.reserve(count * image_bytes);
    parts_.transfer.upload(batch.read, first, count, image_bytes, stage.pixels.data());
  }
  return stage.pixels.data();
}

void Inserter::submit(const Batch& batch, std::size_t first, std::size_t count, const void* device_images) {
  const std::span<const Particle> particles = batch.particles.subspan(first, count);
  if (std::ranges::all_of(particles, [](const Particle& p) { return p.weight == 0; })) return;
  Stage& stage = free_stage();
  std::optional<Footprint> footprint;
  const void* pixels = nullptr;
  {
    const ScopedTimer timer(parts_.times.upload_s);
    // The bus would stand idle while the slices are made. But a job that splits batches should not read them twice.
    const bool overlaps = device_images == nullptr && !has_split_;
    auto slices = std::async(overlaps ? std::launch::async : std::launch::deferred,
                             [&] { return send_slices(stage, particles); });
    if (!overlaps) footprint = slices.get();
    if (overlaps || footprint) pixels = send_pixels(stage, batch, first, count, device_images);
    if (overlaps) footprint = slices.get();
    parts_.transfer.mark(stage.arrival);
  }
  if (!footprint) {
    // Large scales need more taps, and so a wider apron, than was planned for.
    has_split_ = true;
    stage.arrival.wait();
    stage.cut_out.wait();
    submit(batch, first, count / 2, device_images);
    submit(batch, first + count / 2, count - count / 2, device_images);
    return;
  }

  const Frame& frame = parts_.plan.batch_frame_of(particles.front().optics);
  stage.input = {&frame,
                 {pixels, batch.format, frame.box_px},
                 static_cast<int>(count),
                 *footprint,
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
      stage->arrival.precede(stream);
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
