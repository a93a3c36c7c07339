#include "recfourier/gpu/gpu_backend.hpp"

#include <algorithm>
#include <future>
#include <utility>

#include "gpu/finish/device_finish.hpp"
#include "gpu/finish/volume_kernels.hpp"
#include "gpu/insert/inserter.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/scoped_timer.hpp"
#include "recfourier/core/sums.hpp"
#include "recfourier/gpu/plane_copy.hpp"

namespace recfourier::gpu {
namespace {

/// Frees an object with its device current, from whichever thread lets go of it.
template <class T>
struct DeleteOnDevice {
  void operator()(T* object) const noexcept {
    const DeviceScope scope(device, std::nothrow);
    delete object;
  }
  int device;
};

/// A third of the card at most: larger batches gain nothing, and their size, which decides the last bits,
/// should not follow what other programs happen to leave free.
std::size_t batch_budget_bytes(const Plan& plan, const BackendOptions& options, const DeviceSums& sums) {
  std::size_t free_bytes = 0;
  std::size_t total_bytes = 0;
  check(cudaMemGetInfo(&free_bytes, &total_bytes));
  const std::size_t sums_bytes = memory_need(plan).plane_bytes * sums.planes.count * options.sum_count;
  return std::min(
      {total_bytes / 3, free_bytes / 10 * 9, options.memory_bytes - std::min(options.memory_bytes, sums_bytes)});
}

/// The driver pins on one thread, so the others touch the next array's pages meanwhile.
std::vector<DevicePair> pairs_on_host(std::size_t voxels, int count, int threads) {
  std::vector<std::future<PinnedBuffer>> arrays;
  int device = 0;
  check(cudaGetDevice(&device));
  const auto pin = [device](HostArray<std::byte> pages) {
    const DeviceScope scope(device);
    return PinnedBuffer(std::move(pages));
  };
  for (const std::size_t voxel_bytes : {sizeof(float2), sizeof(float)}) {
    for (int i = 0; i < count; ++i)
      arrays.push_back(std::async(std::launch::async, pin, touched_pages(voxels * voxel_bytes, threads)));
  }
  std::vector<DevicePair> pairs(count);
  for (int i = 0; i < count; ++i)
    pairs[i] = {BulkArray<float2>(arrays[i].get()), BulkArray<float>(arrays[count + i].get())};
  return pairs;
}

DeviceSums make_sums(const Plan& plan, const BackendOptions& options, Room& room, bool on_device) {
  DeviceSums sums{plan.grid(), held_planes(plan, options), {}};
  if (!on_device) sums.pairs = pairs_on_host(sums.voxels(), options.sum_count, room.threads);
  while (std::ssize(sums.pairs) < options.sum_count) {
    sums.pairs.push_back({{room, sums.voxels(), true}, {room, sums.voxels(), true}});
  }
  return sums;
}

Room room_for(const Plan& plan, const BackendOptions& options) {
  const std::size_t buffer_bytes = std::min(options.memory_bytes, FinishSizes(plan).buffer_bytes());
  return {options.memory_bytes - buffer_bytes, std::max(options.threads, 1)};
}

/// Everything that lives on the device, in an order that is safe to destroy backwards.
struct Resources {
  Resources(const Plan& plan, const BackendOptions& options, int device, bool sums_on_device)
      : room(room_for(plan, options)),
        sums(make_sums(plan, options, room, sums_on_device)),
        sizes(batch_sizes(plan, batch_budget_bytes(plan, options, sums), options)),
        transfer(device, options.threads, largest_image_bytes(plan), options.host_images) {}

  Stream stream;
  Room room;
  DeviceSums sums;
  BatchSizes sizes;
  Transfer transfer;
  std::unique_ptr<FinishPlans> finish_plans;
  std::future<void> finish_planning;
  std::unique_ptr<Inserter> inserter;  ///< Only while images stream, so that the finish can have its memory.
};

class CudaBackend final : public GpuBackend {
 public:
  CudaBackend(Plan plan, const BackendOptions& options, int device, bool sums_on_device)
      : plan_(std::move(plan)), options_(options), device_(device), on_(nullptr, {device}) {
    const DeviceScope scope(device_);
    on_.reset(new Resources(plan_, options, device, sums_on_device));
    if (sums_on_device) clear();
  }

  std::size_t batch_size() const override { return on_->sizes.images; }
  std::uintptr_t stream() const override { return reinterpret_cast<std::uintptr_t>(on_->stream.get()); }

  void insert(const Batch& batch) override {
    check_batch(plan_, batch.particles, options_.sum_count);
    const DeviceScope scope(device_);
    inserter().insert(batch, nullptr);
  }

  void insert_from_device(std::span<const Particle> particles, PixelFormat format, const void* images) override {
    check_batch(plan_, particles, options_.sum_count);
    const DeviceScope scope(device_);
    try {
      inserter().insert({particles, format, {}}, images);
      inserter().wait(false);
    } catch (...) {
      on_->inserter.reset();  // Ends the work that reads the caller's memory.
      throw;
    }
  }

  void wait() override {
    const DeviceScope scope(device_);
    if (on_->inserter) on_->inserter->wait(true);
    on_->stream.wait();
  }

  std::vector<ImageLevels> take_image_levels() override {
    wait();
    return std::exchange(levels_, {});
  }

  void read_planes(int sum, PlaneRange planes, std::span<std::complex<float>> num, std::span<float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    wait();
    const DeviceScope scope(device_);
    const std::size_t offset = on_->sums.offset(planes.first);
    on_->transfer.download(pair(sum).num.data() + offset, std::as_writable_bytes(num));
    on_->transfer.download(pair(sum).den.data() + offset, std::as_writable_bytes(den));
  }

  void add_planes(int sum, PlaneRange planes, std::span<const std::complex<float>> num,
                  std::span<const float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    wait();
    const DeviceScope scope(device_);
    add_from_host(as_floats(num), pair(sum).num, on_->sums.offset(planes.first));
    add_from_host(den, pair(sum).den, on_->sums.offset(planes.first));
  }

  int device() const { return device_; }

  void copy_planes(int sum, PlaneRange planes, CudaBackend& from, int from_sum) {
    const std::size_t voxels = planes.count * plan_.grid().plane_voxels();
    check_planes(plan_, options_, sum, planes, voxels, voxels);
    check_planes(from.plan_, from.options_, from_sum, planes, voxels, voxels);
    const DeviceScope scope(device_);
    const DevicePair& own = pair(sum);
    const DevicePair& given = from.pair(from_sum);
    wait();
    from.wait();
    const auto copy = [&]<class T>(const BulkArray<T>& target, const BulkArray<T>& source) {
      check(cudaMemcpyAsync(target.data() + on_->sums.offset(planes.first),
                            source.data() + from.on_->sums.offset(planes.first), voxels * sizeof(T), cudaMemcpyDefault,
                            from.on_->stream.get()));
    };
    copy(own.num, given.num);
    copy(own.den, given.den);
    from.wait();
  }

  void clear() final {
    const DeviceScope scope(device_);
    on_->inserter.reset();
    levels_.clear();
    for (int sum = 0; sum < options_.sum_count; ++sum) zero(pair(sum));
  }

  FinishedMap finish(const FinishRequest& request) override {
    const DeviceScope scope(device_);
    check_finish(plan_, options_, request);
    // The map's page faults take longer than its download, so they come while the device works. But a finish that
    // borrows host memory has no room planned for that, unless it is a half map's.
    const bool is_early = request.keep_sums || (pair(request.sums.front()).num.on_device() &&
                                                on_->room.fits(FinishSizes(plan_).bulk_bytes(false, true)));
    auto blank = std::async(is_early ? std::launch::async : std::launch::deferred, [this] {
      Volume volume(plan_.map_box(), plan_.voxel_angstrom());
      touch_pages(std::as_writable_bytes(std::span(volume.voxels)), std::max(on_->room.threads / 2, 1));
      return volume;
    });
    const DeviceVolume result = finish_here(request);
    const ScopedTimer timer(download_s_);
    Volume volume = blank.get();
    on_->transfer.download(result.voxels.data(), std::as_writable_bytes(std::span(volume.voxels)));
    return {std::move(volume), result.convergence};
  }

  DeviceMap finish_on_device(const FinishRequest& request) override {
    const DeviceScope scope(device_);
    const DeviceVolume result = finish_here(request);
    using Array = DeviceArray<float>;
    const std::shared_ptr<Array> owner(new Array(result.voxels.size()), DeleteOnDevice<Array>{device_});
    check(cudaMemcpyAsync(owner->data(), result.voxels.data(), result.voxels.bytes(), cudaMemcpyDefault,
                          on_->stream.get()));
    on_->stream.wait();
    return {{owner, owner->data()}, result.convergence};
  }

  std::vector<StageTime> stage_times() override {
    return {{"fft_setup", times_.start_s},
            {"read_and_upload", times_.upload_s},
            {"waiting_for_device", times_.stalled_s},
            {"spectra", times_.spectra_s},
            {"insertion", times_.insertion_s},
            {"finish_setup", finish_setup_s_},
            {"finish", finish_s_},
            {"download", download_s_}};
  }

 private:
  Inserter& inserter() {
    if (!on_->inserter) {
      for (int sum = 0; sum < options_.sum_count; ++sum) pair(sum);
      Resources& on = *on_;
      const auto plan_ahead = [&on, &plan = plan_, device = device_, wanted = options_.will_finish] {
        if (!wanted || on.finish_planning.valid() || on.finish_plans) return;
        on.finish_planning = std::async(std::launch::async, [&on, &plan, device] {
          const DeviceScope scope(device);
          on.finish_plans = std::make_unique<FinishPlans>(plan, on.stream.get());
        });
      };
      on.inserter = std::make_unique<Inserter>(Inserter::Parts{plan_, on.sums, on.transfer, times_, levels_, device_,
                                                               on.stream.get(), on.sizes, plan_ahead});
    }
    return *on_->inserter;
  }

  void zero(const DevicePair& sums) const {
    check(cudaMemsetAsync(sums.num.data(), 0, sums.num.bytes(), on_->stream.get()));
    check(cudaMemsetAsync(sums.den.data(), 0, sums.den.bytes(), on_->stream.get()));
  }

  /// A finish that did not keep a pair has freed it.
  DevicePair& pair(int sum) {
    DevicePair& sums = on_->sums.pairs[sum];
    if (sums.num.size() == 0 || sums.den.size() == 0) {
      sums = {{on_->room, on_->sums.voxels()}, {on_->room, on_->sums.voxels()}};
      zero(sums);
    }
    return sums;
  }

  template <class T>
  void add_from_host(std::span<const float> values, const BulkArray<T>& array, std::size_t offset) {
    if (!array.on_device()) {
      on_->stream.wait();
      return add_floats(values, reinterpret_cast<float*>(array.host_data() + offset), on_->room.threads);
    }
    auto* target = reinterpret_cast<float*>(array.data() + offset);
    const std::size_t step = 3 * plan_.grid().plane_voxels();
    DeviceArray<float> piece;
    for (std::size_t first = 0; first < values.size(); first += step) {
      const std::size_t count = std::min(step, values.size() - first);
      piece.assign(values.subspan(first, count), on_->stream.get());
      scale_and_add(1, piece.data(), 1, target + first, count, on_->stream.get());
    }
    on_->stream.wait();
  }

  DeviceVolume finish_here(const FinishRequest& request) {
    check_finish(plan_, options_, request);
    wait();
    {
      const ScopedTimer timer(finish_setup_s_);
      on_->inserter.reset();
      if (on_->finish_planning.valid()) on_->finish_planning.get();
      if (!on_->finish_plans) on_->finish_plans = std::make_unique<FinishPlans>(plan_, on_->stream.get());
    }
    const ScopedTimer timer(finish_s_);
    for (const int sum : request.sums) pair(sum);
    return finish_sums(plan_, on_->sums.pairs, *on_->finish_plans, request, on_->room, on_->stream.get());
  }

  Plan plan_;
  BackendOptions options_;
  int device_;
  InsertionTimes times_;
  std::vector<ImageLevels> levels_;
  double finish_setup_s_ = 0;
  double finish_s_ = 0;
  double download_s_ = 0;
  std::unique_ptr<Resources, DeleteOnDevice<Resources>> on_;
};

}  // namespace

std::unique_ptr<GpuBackend> make_backend(const Plan& plan, const BackendOptions& options, int device) {
  open_device(device);  // For its diagnosis. It is quick once the device has been started.
  return std::make_unique<CudaBackend>(plan, options, device, true);
}

std::unique_ptr<Finisher> make_finisher(const Plan& plan, const BackendOptions& options, int device) {
  open_device(device);
  return std::make_unique<CudaBackend>(plan, options, device, false);
}

bool copy_planes(Finisher& from, int from_sum, Finisher& to, int to_sum, PlaneRange planes) {
  auto* source = dynamic_cast<CudaBackend*>(&from);
  auto* target = dynamic_cast<CudaBackend*>(&to);
  if (source == nullptr || target == nullptr || source->device() != target->device()) return false;
  target->copy_planes(to_sum, planes, *source, from_sum);
  return true;
}

}  // namespace recfourier::gpu
