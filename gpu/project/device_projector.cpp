#include <algorithm>
#include <array>
#include <optional>
#include <utility>
#include <vector>

#include "gpu/project/comparer.hpp"
#include "gpu/project/map_transformer.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/gpu/gpu_projector.hpp"

namespace recfourier::gpu {
namespace {

/// The buffers for images of one box. The device fills one slot while the host empties the other.
struct Workspace {
  struct Slot {
    Event started{cudaEventDefault};
    Event sliced{cudaEventDefault};
    Event done{cudaEventDisableTiming};
    std::optional<PinnedBuffer> on_host;
  };

  Workspace(const Frame& of_images, cudaStream_t stream)
      : box(of_images.box_px),
        frame{of_images.padded_px},
        capacity(batch_images(frame)),
        fft(inverse_shape(), stream),
        work(fft.work_bytes()),
        views(capacity),
        slices(capacity * frame.plane_voxels()),
        frames(capacity * frame.size * frame.size),
        images(capacity * pixels()) {
    fft.use_work_area(work.data());
    slices.zero(stream);  // The transform always takes a whole batch.
  }

  static std::size_t bytes(const Frame& of_images) {
    const Grid frame{of_images.padded_px};
    return batch_images(frame) * (sizeof(View) + 3 * sizeof(float2) * frame.plane_voxels()) +
           fft_work_bytes(frame, batch_images(frame));
  }
  std::size_t pixels() const { return std::size_t{1} * box * box; }
  FftShape inverse_shape() const {
    const long long size = frame.size;
    const long long length = frame.row_length();
    return {CUFFT_C2R, 2, size, static_cast<long long>(capacity), {length, 1, size * length}, {size, 1, size * size}};
  }

  int box;
  Grid frame;
  std::size_t capacity;
  FftPlan fft;
  DeviceArray<std::byte> work;
  DeviceArray<View> views;
  DeviceArray<float2> slices;
  DeviceArray<float> frames;
  DeviceArray<float> images;
  std::array<Slot, 2> slots;
};

/// What needs its device to be current when it goes.
struct Resources {
  DeviceArray<float2> spectra;
  DeviceArray<OpticsTerms> optics;
  DeviceArray<float> mtf_gains;
  std::optional<Workspace> workspace;
  std::optional<Comparer> comparer;
  Stream stream;  // Last, so that its work ends before the buffers go.
};

/// One kernel serves all of a plan's groups, so that an image does not depend on the others in its batch.
SliceKind slice_kind(const Plan& plan) {
  if (plan.settings().ewald != Ewald::off) return SliceKind::side_bands;
  for (std::uint32_t group = 0; group < plan.optics().size(); ++group) {
    if (!make_view(plan, {.optics = group}).terms.plain) return SliceKind::general;
  }
  return SliceKind::plain;
}

class DeviceProjector final : public GpuProjector {
 public:
  DeviceProjector(Plan plan, const ProjectorOptions& options, int device)
      : plan_(std::move(plan)), options_(options), device_(device), cells_(plan_.grid()), kind_(slice_kind(plan_)) {
    check_projection_plan(plan_);
    const DeviceScope scope(device_);
    auto own = std::make_unique<Resources>();
    own->spectra.reserve(options.map_count * cells_.voxels());
    own->spectra.zero(own->stream.get());
    const OpticsTables tables = projection_tables(plan_);
    own->optics.assign(tables.groups, own->stream.get());
    own->mtf_gains.assign(tables.mtf_gains, own->stream.get());
    own_ = std::move(own);
  }

  ~DeviceProjector() override {
    const DeviceScope scope(device_, std::nothrow);
    own_.reset();
  }

  std::uintptr_t stream() const override { return reinterpret_cast<std::uintptr_t>(own_->stream.get()); }
  double slice_seconds() const override { return slice_seconds_; }

  void set_map(int map, std::span<const float> voxels) override {
    check_map(plan_, options_, map, voxels.size());
    const DeviceScope scope(device_);
    transform_map(plan_, voxels.data(), own_->spectra.data() + map * cells_.voxels(), own_->stream);
  }

  void set_map_from_device(int map, const float* voxels) override {
    const std::size_t box = plan_.map_box();
    set_map(map, {voxels, box * box * box});
  }

  void project_on_device(std::span<const Particle> particles, float* images) override { run(particles, images, {}); }
  void project(std::span<const Particle> particles, const ImageSink& sink) override { run(particles, nullptr, sink); }

  void compare(const Batch& batch, int box_px, std::span<ShellSums> sums) override {
    check_projected(plan_, options_, batch.particles);
    if (batch.particles.empty()) return;
    const Frame& frame = plan_.frame_of(batch.particles.front().optics);
    if (frame.padded_px != box_px) return Projector::compare(batch, box_px, sums);
    const DeviceScope scope(device_);
    std::optional<Comparer>& comparer = own_->comparer;
    if (!comparer || comparer->box_px() != box_px) comparer.emplace(box_px, options_, device_, own_->stream.get());
    comparer->run(
        batch, plan_, [&](const View* views, int count, float2* slices) { slice(frame, views, count, slices); }, sums);
  }

 private:
  /// The images go to `on_device`, or if that is null to the sink.
  void run(std::span<const Particle> particles, float* on_device, const ImageSink& sink) {
    check_projected(plan_, options_, particles);
    if (particles.empty()) return;
    const DeviceScope scope(device_);
    Workspace& space = workspace_for(plan_.frame_of(particles.front().optics));
    const auto batch_at = [&](std::size_t batch) {
      const std::span<const Particle> rest = particles.subspan(batch * space.capacity);
      return rest.first(std::min(rest.size(), space.capacity));
    };
    const std::size_t batches = divide_up(particles.size(), space.capacity);
    for (std::size_t batch = 0; batch <= batches; ++batch) {
      if (batch < batches) {
        float* target = on_device == nullptr ? nullptr : on_device + batch * space.capacity * space.pixels();
        start(batch_at(batch), space, space.slots[batch % 2], target);
      }
      if (batch == 0) continue;
      const Workspace::Slot& slot = space.slots[(batch - 1) % 2];
      slot.done.wait();
      slice_seconds_ += slot.sliced.seconds_since(slot.started);
      if (on_device == nullptr && slot.on_host) {
        deliver(*slot.on_host, (batch - 1) * space.capacity, batch_at(batch - 1).size(), space.pixels(), sink);
      }
    }
  }

  Workspace& workspace_for(const Frame& frame) {
    std::optional<Workspace>& space = own_->workspace;
    if (space && space->box == frame.box_px) return *space;
    own_->stream.wait();
    return space.emplace(frame, own_->stream.get());
  }

  void slice(const Frame& frame, const View* views, int count, float2* slices) const {
    const SliceJob job{.views = views,
                       .optics = own_->optics.data(),
                       .mtf_gains = own_->mtf_gains.data(),
                       .spectra = own_->spectra.data(),
                       .spectrum_voxels = cells_.voxels(),
                       .cells = cells_,
                       .rule = projection_rule(plan_, frame),
                       .frame = Grid{frame.padded_px},
                       .slices = slices};
    read_slices(job, count, kind_, own_->stream.get());
  }

  void start(std::span<const Particle> particles, Workspace& space, Workspace::Slot& slot, float* target) {
    cudaStream_t queue = own_->stream.get();
    const auto count = static_cast<int>(particles.size());
    space.views.assign(make_views(plan_, particles), queue);
    slot.started.record(queue);
    slice(plan_.frame_of(particles.front().optics), space.views.data(), count, space.slices.data());
    slot.sliced.record(queue);
    space.fft.inverse(space.slices.data(), space.frames.data());
    crop_frames(space.frames.data(), space.frame, space.box, count, target != nullptr ? target : space.images.data(),
                queue);
    if (target == nullptr) {
      const std::size_t image_bytes = sizeof(float) * space.pixels();
      if (!slot.on_host) slot.on_host.emplace(space.capacity * image_bytes);
      check(cudaMemcpyAsync(slot.on_host->data(), space.images.data(), count * image_bytes, cudaMemcpyDeviceToHost,
                            queue));
    }
    slot.done.record(queue);
  }

  void deliver(const PinnedBuffer& buffer, std::size_t first, std::size_t count, std::size_t pixels,
               const ImageSink& sink) const {
    auto* images = reinterpret_cast<float*>(buffer.data());
    const std::size_t each = divide_up<std::size_t>(count, options_.threads);
    parallel_for(static_cast<int>(divide_up(count, each)), options_.threads, [&](int part, int /*worker*/) {
      const std::size_t skipped = part * each;
      sink(first + skipped, {images + skipped * pixels, std::min(each, count - skipped) * pixels});
    });
  }

  Plan plan_;
  ProjectorOptions options_;
  int device_;
  SpectrumCells cells_;
  SliceKind kind_;
  double slice_seconds_ = 0;
  std::unique_ptr<Resources> own_;
};

}  // namespace

std::unique_ptr<GpuProjector> make_projector(const Plan& plan, const ProjectorOptions& options, int device) {
  return std::make_unique<DeviceProjector>(plan, options, device);
}

std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options) {
  const OpticsTables tables = optics_tables(plan);
  std::size_t comparer_bytes = 0;
  for (const Frame& frame : plan.frames()) {
    if (options.compared_images > 0) comparer_bytes = std::max(comparer_bytes, Comparer::bytes(frame.box_px));
  }
  return comparer_bytes + options.map_count * SpectrumCells(plan.grid()).voxels() * sizeof(float2) +
         map_transform_bytes(plan) + Workspace::bytes(std::ranges::max(plan.frames(), {}, Workspace::bytes)) +
         tables.groups.size() * sizeof(OpticsTerms) + tables.mtf_gains.size() * sizeof(float);
}

}  // namespace recfourier::gpu
