#include "engine/workers.hpp"

#include <algorithm>

#include "engine/on_threads.hpp"

namespace recfourier::engine {

Workers::Workers(Grid grid, const Hardware& hardware, const BackendOptions& options, Ranks& ranks)
    : grid_(grid), ranks_(&ranks), backends_(hardware.workers) {
  on_threads(backends_.size(), [&](std::size_t worker) {
    BackendOptions own = options;
    own.will_finish = options.will_finish && worker == 0 && ranks.is_writer();
    backends_[worker] = hardware.make_backend(own, worker);
  });
  batch_size_ = first().batch_size();
  for (const auto& backend : backends_) batch_size_ = std::min(batch_size_, backend->batch_size());
  ranks.take_least({&batch_size_, 1});
}

void Workers::insert(std::span<const Batch> batches) {
  const auto own = batches.subspan(std::min(batches.size(), backends_.size() * ranks_->rank()));
  on_threads(std::min(own.size(), backends_.size()), [&](std::size_t i) { backends_[i]->insert(own[i]); });
}

void Workers::wait() {
  for (const auto& backend : backends_) backend->wait();
}

void Workers::take_image_levels(const std::function<void(const ImageLevels&)>& visit) {
  for (const auto& backend : backends_) std::ranges::for_each(backend->take_image_levels(), visit);
}

void Workers::gather(int sum, PlaneRange planes, const PlaneSink& sink) { gather_from(0, sum, planes, sink); }

void Workers::collect_in_first(int sum, PlaneRange planes, const std::function<void()>& poll) {
  if (total() == 1) return;
  const PlaneSink add_to_first = adding_to(first(), sum);
  gather_from(ranks_->is_writer() ? 1 : 0, sum, planes, [&](const Planes& chunk) {
    poll();
    add_to_first(chunk);
  });
}

void Workers::gather_from(std::size_t first_backend, int sum, PlaneRange planes, const PlaneSink& sink) {
  PlaneBuffer term(grid_, chunk_planes(grid_));
  const auto own_total = [&](const Planes& chunk) {
    if (first_backend == backends_.size()) return set_to_zero(chunk);
    source_of(*backends_[first_backend], sum)(chunk);
    for (std::size_t i = first_backend + 1; i < backends_.size(); ++i) {
      source_of(*backends_[i], sum)(term.holding(chunk.range));
      add(term.holding(chunk.range), chunk);
    }
  };
  stream_planes(grid_, planes, own_total, [&](const Planes& chunk) {
    ranks_->add_at_writer({reinterpret_cast<float*>(chunk.num.data()), 2 * chunk.num.size()});
    ranks_->add_at_writer(chunk.den);
    if (ranks_->is_writer()) sink(chunk);
  });
}

}  // namespace recfourier::engine
