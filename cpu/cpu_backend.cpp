#include "recfourier/cpu/cpu_backend.hpp"

#include <algorithm>
#include <optional>
#include <utility>

#include "cpu/batch_budget.hpp"
#include "cpu/finish/host_volumes.hpp"
#include "cpu/insert/inserter.hpp"
#include "cpu/insert/spectra.hpp"
#include "cpu/instruction_set.hpp"
#include "cpu/parallel.hpp"
#include "recfourier/core/scoped_timer.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {
namespace {

/// Keeps spectra until its store is full, so the bits do not depend on how the caller cuts its batches.
class CpuBackend final : public Backend {
 public:
  CpuBackend(Plan plan, const BackendOptions& options, const Kernels& kernels)
      : plan_(std::move(plan)),
        options_(options),
        kernels_(kernels),
        threads_(std::max(options.threads, 1)),
        held_(held_planes(plan_, options)),
        optics_(optics_tables(plan_)),
        sums_(options.sum_count) {}

  std::size_t batch_size() const override { return budget(plan_.batch_frame_of(0)).images; }

  void insert(const Batch& batch) override {
    check_batch(plan_, batch.particles, options_.sum_count);
    if (batch.particles.empty()) return;
    open_frame(plan_.batch_frame_of(batch.particles.front().optics));
    const std::size_t per_image = spectra_per_image(plan_);
    for (std::size_t first = 0; first < batch.particles.size();) {
      const std::size_t count = std::min(store_->room() / per_image, batch.particles.size() - first);
      transform(batch, first, count);
      if (store_->room() < per_image) wait();
      first += count;
    }
  }

  void wait() override {
    if (!store_) return;
    const ScopedTimer timer(insert_seconds_);
    std::ranges::stable_sort(waiting_, {}, &Slice::sum);
    for (auto next = waiting_.begin(); next != waiting_.end();) {
      const auto end = std::find_if(next, waiting_.end(), [&](const Slice& slice) { return slice.sum != next->sum; });
      Sums& sums = pair(next->sum);
      const SumsView view{plan_.grid(), held_, sums.num.data(), sums.den.data()};
      for (std::size_t parts = (end - next + budget_.slices - 1) / budget_.slices; parts > 0; --parts) {
        const std::size_t count = (end - next) / parts;
        inserter_->insert({next, count}, *store_, view);
        next += static_cast<std::ptrdiff_t>(count);
      }
    }
    waiting_.clear();
    store_->clear();
  }

  // They are known before the spectra are inserted, so the batch can go on filling.
  std::vector<ImageLevels> take_image_levels() override { return std::exchange(levels_, {}); }

  void read_planes(int sum, PlaneRange planes, std::span<std::complex<float>> num, std::span<float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    wait();
    std::copy_n(pair(sum).num.data() + offset(planes), num.size(), num.data());
    std::copy_n(pair(sum).den.data() + offset(planes), den.size(), den.data());
  }

  void add_planes(int sum, PlaneRange planes, std::span<const std::complex<float>> num,
                  std::span<const float> den) override {
    check_planes(plan_, options_, sum, planes, num.size(), den.size());
    add_floats(as_floats(num), reinterpret_cast<float*>(pair(sum).num.data() + offset(planes)), threads_);
    add_floats(den, pair(sum).den.data() + offset(planes), threads_);
  }

  void clear() override {
    free_batches();
    levels_.clear();
    for (Sums& sums : sums_) sums = {};
  }

  FinishedMap finish(const FinishRequest& request) override {
    check_finish(plan_, options_, request);
    wait();
    free_batches();
    const ScopedTimer timer(finish_seconds_);
    std::vector<Sums*> pairs(request.sums.size());
    std::ranges::transform(request.sums, pairs.begin(), [&](int sum) { return &pair(sum); });
    HostVolumes volumes(plan_, kernels_, std::move(pairs), request, threads_);
    FinishedMap map{.volume = {}, .convergence = make_map(plan_, request, volumes)};
    map.volume.box = plan_.map_box();
    map.volume.voxel_angstrom = plan_.voxel_angstrom();
    map.volume.voxels = volumes.take_map();
    return map;
  }

  std::vector<StageTime> stage_times() override {
    return {{"read_and_transform", transform_seconds_}, {"insert", insert_seconds_}, {"finish", finish_seconds_}};
  }

 private:
  void transform(const Batch& batch, std::size_t first, std::size_t count) {
    const ScopedTimer timer(transform_seconds_);
    const SliceSet set = make_slices(plan_, batch.particles.subspan(first, count));
    const auto first_spectrum = static_cast<std::uint32_t>(store_->size());
    const std::vector<ImageLevels> levels = store_->append(batch, first, set.spectra, options_.host_images);
    for (std::size_t i = 0; i < levels.size(); ++i) {
      if (i == 0 || set.spectra[i].image != set.spectra[i - 1].image) levels_.push_back(levels[i]);
    }
    for (const Slice& slice : set.slices) {
      if (!levels[slice.spectrum].is_constant()) waiting_.emplace_back(slice).spectrum += first_spectrum;
    }
  }

  BatchBudget budget(const Frame& frame) const {
    const std::size_t sums_bytes = kVoxelBytes * plan_.grid().plane_voxels() * held_.count * sums_.size();
    const std::size_t bytes = options_.memory_bytes - std::min(options_.memory_bytes, sums_bytes);
    return BatchCosts(plan_, frame).fit(bytes, threads_, options_.expected_images);
  }

  void open_frame(const Frame& frame) {
    if (&frame == frame_) return;
    wait();
    free_batches();
    budget_ = budget(frame);
    store_ = std::make_unique<SpectrumStore>(plan_, frame, optics_, kernels_, budget_.images * spectra_per_image(plan_),
                                             budget_.workers);
    inserter_ = plan_.settings().fast ? make_nearest_inserter(kernels_, budget_.workers)
                                      : make_blob_inserter(plan_, kernels_, budget_.workers);
    frame_ = &frame;
  }

  void free_batches() {
    frame_ = nullptr;
    store_.reset();
    inserter_.reset();
    waiting_.clear();
    waiting_.shrink_to_fit();
  }

  /// A pair takes no memory until it is used.
  Sums& pair(int sum) {
    Sums& sums = sums_[sum];
    if (sums.den.empty()) {
      const std::size_t voxels = plan_.grid().plane_voxels() * held_.count;
      sums.grid = plan_.grid();
      sums.num = claimed_array<std::complex<float>>(voxels, threads_);
      sums.den = claimed_array<float>(voxels, threads_);
    }
    return sums;
  }

  std::size_t offset(PlaneRange planes) const { return plan_.grid().plane_voxels() * (planes.first - held_.first); }

  const Plan plan_;
  const BackendOptions options_;
  const Kernels& kernels_;
  const int threads_;
  const PlaneRange held_;
  const OpticsTables optics_;
  std::vector<Sums> sums_;

  const Frame* frame_ = nullptr;
  BatchBudget budget_{};
  std::unique_ptr<SpectrumStore> store_;
  std::unique_ptr<Inserter> inserter_;
  std::vector<Slice> waiting_;
  std::vector<ImageLevels> levels_;

  double transform_seconds_ = 0;
  double insert_seconds_ = 0;
  double finish_seconds_ = 0;
};

}  // namespace

std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options, InstructionSet set) {
  return std::make_unique<CpuBackend>(plan, options, kernels_for(set));
}

std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options) {
  return make_backend(plan, options, usable_instruction_sets().back());
}

MemoryNeed memory_need(const Plan& plan, int threads) {
  threads = std::max(threads, 1);
  MemoryNeed need{.plane_bytes = kVoxelBytes * plan.grid().plane_voxels()};
  for (const Frame& frame : plan.batch_frames()) {
    const BatchCosts costs(plan, frame);
    need.least_batch_bytes = std::max(need.least_batch_bytes, costs.least_bytes());
    need.good_batch_bytes = std::max(need.good_batch_bytes, costs.good_bytes(threads));
  }
  need.last_finish_bytes = HostVolumes::bytes(plan, threads);
  need.finish_bytes = need.last_finish_bytes + kVoxelBytes * plan.grid().voxels();
  return need;
}

}  // namespace recfourier::cpu
