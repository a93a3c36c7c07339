#include "engine/passes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "engine/disk/disk_finisher.hpp"
#include "recfourier/cpu/cpu_backend.hpp"
#include "recfourier/gpu/plane_copy.hpp"

namespace recfourier::engine {
namespace {

/// Every rank follows the tightest plan. The second round lets a rank that had room plan for slabs too.
MemoryPlan agree_on_plan(MemoryProblem problem, Ranks& ranks) {
  MemoryPlan plan;
  for (int round = 0; round < 2; ++round) {
    plan = plan_memory(problem);
    std::array<std::size_t, 2> least{static_cast<std::size_t>(plan.classes_per_pass),
                                     static_cast<std::size_t>(plan.slab_planes)};
    ranks.take_least(least);
    plan.classes_per_pass = static_cast<int>(least[0]);
    plan.slab_planes = problem.largest_slab = static_cast<int>(least[1]);
  }
  return plan;
}

}  // namespace

Passes::Passes(const Plan& plan, SumsHeader header, Hardware hardware, EngineOptions options, Observer& observer,
               Ranks& ranks)
    : plan_(plan),
      header_(std::move(header)),
      hardware_(std::move(hardware)),
      options_(std::move(options)),
      observer_(observer),
      ranks_(ranks) {
  const MemoryProblem problem = memory_problem(plan, header_.layout, hardware_, options_);
  memory_ = agree_on_plan(problem, ranks);
  pass_count_ = engine::pass_count(problem, memory_);
  if (!ranks.is_writer()) return;

  if (memory_.finish == FinishPlace::disk) check_scratch_space(plan, header_.layout.halves);
  if (pass_count_ > 1 || memory_.finish != FinishPlace::backend) {
    observer.notice(fmt::format("to fit in {} of {} memory ({}): {}", format_bytes(problem.backend_bytes),
                                problem.on_device ? "device" : "host", problem.backend_limit.text,
                                summarize(problem, memory_)));
  }
  if (!options_.save_sums.empty()) saved_.emplace(options_.save_sums, plan.grid(), header_);
}

Workers Passes::start(const Pass& pass, std::size_t images) {
  const std::size_t backends = hardware_.workers * ranks_.size();
  const bool whole = pass.planes.count == plan_.grid().size;
  const bool capped = options_.host_images != BackendOptions{}.host_images;
  const BackendOptions options{
      .threads = std::max(1, hardware_.threads / static_cast<int>(hardware_.workers)),
      .sum_count = pass.class_count * header_.layout.halves,
      .slab = whole ? std::nullopt : std::optional(pass.planes),
      .memory_bytes = memory_.backend_bytes,
      .host_images = std::max<std::size_t>(1, options_.host_images / (capped ? hardware_.workers : 1)),
      .expected_images = std::max<std::size_t>(1, (images + backends - 1) / backends),
      .will_finish = whole && memory_.finishes_in_place()};
  return {plan_.grid(), hardware_, options, ranks_};
}

void Passes::amend(std::span<const std::int64_t> left_out, const std::vector<std::string>& warnings) {
  for (std::size_t pair = 0; pair < left_out.size(); ++pair) header_.particles[pair] -= left_out[pair];
  for (const std::string& line : warnings) observer_.warning(header_.provenance.warnings.emplace_back(line));
  if (!saved_ || warnings.empty()) return;
  // A file's header precedes its sums, so a new one is cheap only while there are none.
  saved_header_is_stale_ = classes_done_ > 1;
  if (!saved_header_is_stale_) saved_.emplace(options_.save_sums, plan_.grid(), header_);
}

std::optional<ClassSums> Passes::next() {
  while (true) {
    if (classes_done_ > 0) release(classes_done_ - 1);
    if (std::cmp_equal(classes_done_, header_.layout.classes.size())) return std::nullopt;
    const int position = classes_done_++;
    if (memory_.finishes_in_place()) {
      complete_in_place(position);
    } else {
      complete_elsewhere(position);
    }
    if (ranks_.is_writer()) return hand_over(position);
  }
}

std::optional<io::StagedFile> Passes::take_saved_sums() {
  if (!saved_) return std::nullopt;
  if (saved_header_is_stale_) saved_->replace_header(header_);
  return saved_->take_file();
}

Pass Passes::pass_of(int class_position) const {
  const int first = class_position - class_position % memory_.classes_per_pass;
  const auto classes = static_cast<int>(header_.layout.classes.size());
  return {first, std::min(memory_.classes_per_pass, classes - first), {0, plan_.grid().size}};
}

bool Passes::ends_its_pass(int class_position) const {
  const Pass pass = pass_of(class_position);
  return class_position + 1 == pass.first_class + pass.class_count;
}

void Passes::release(int class_position) {
  if (finisher_) stopwatch_.add(finisher_->stage_times());
  finisher_.reset();
  if (workers_ && ends_its_pass(class_position)) {
    stopwatch_.add(workers_->first().stage_times());
    workers_.reset();
  }
}

void Passes::complete_in_place(int class_position) {
  if (workers_) return;  // It came with an earlier class of its pass.
  const Pass pass = pass_of(class_position);
  Workers& workers = workers_.emplace(fill(pass));
  if (workers.total() == 1) return;
  const ScopedTimer timer = stopwatch_.time("gather_sums");
  for (int sum = 0; sum < pass.class_count * header_.layout.halves; ++sum) {
    workers.collect_in_first(sum, pass.planes, [this] { observer_.poll(); });
  }
}

// There are several slabs or several classes in a pass, never both, so one finisher at a time is enough.
void Passes::complete_elsewhere(int class_position) {
  const int halves = header_.layout.halves;
  const int planes = plan_.grid().size;
  Pass pass = pass_of(class_position);
  for (int first = 0; first < planes; first += memory_.slab_planes) {
    pass.planes = {first, std::min(memory_.slab_planes, planes - first)};
    Workers& workers = workers_ ? *workers_ : workers_.emplace(fill(pass));
    if (class_position == pass.first_class) stopwatch_.add(workers.first().stage_times());
    if (!finisher_ && ranks_.is_writer()) finisher_ = make_finisher();

    const ScopedTimer timer = stopwatch_.time("gather_sums");
    for (int half = 0; half < halves; ++half) {
      const int sum = (class_position - pass.first_class) * halves + half;
      if (workers.total() == 1 && gpu::copy_planes(workers.first(), sum, *finisher_, half, pass.planes)) {
        observer_.poll();
        continue;
      }
      workers.gather(sum, pass.planes, [&](const Planes& chunk) {
        observer_.poll();
        adding_to(*finisher_, half)(chunk);
      });
    }
    if (ends_its_pass(class_position)) workers_.reset();
  }
}

std::unique_ptr<Finisher> Passes::make_finisher() const {
  const BackendOptions options{.threads = hardware_.threads,
                               .sum_count = header_.layout.halves,
                               .memory_bytes = memory_.finish_bytes,
                               .expected_images = 1};
  if (memory_.finish == FinishPlace::streamed) return hardware_.make_finisher(options);
  if (memory_.finish == FinishPlace::host) return cpu::make_backend(plan_, options);
  return make_disk_finisher(plan_, options);
}

ClassSums Passes::hand_over(int class_position) {
  const int halves = header_.layout.halves;
  const int first_sum = finisher_ ? 0 : (class_position - pass_of(class_position).first_class) * halves;
  Finisher& holder = finisher_ ? *finisher_ : workers_.value().first();
  ClassSums sums{.backend = holder,
                 .class_number = header_.layout.classes[class_position],
                 .sums = {},
                 .independent_halves = header_.provenance.independent_halves};
  for (int half = 0; half < halves; ++half) {
    const int pair = class_position * halves + half;
    sums.sums.push_back(first_sum + half);
    sums.particles.at(half % 2) += sums.pair_particles.emplace_back(header_.particles[pair]);
    if (!saved_) continue;
    const ScopedTimer timer = stopwatch_.time("save_sums");
    const auto save = [&, &file = *saved_](const Planes& planes) {
      observer_.poll();
      file.write(pair, planes);
    };
    stream_planes(plan_.grid(), {0, plan_.grid().size}, source_of(holder, first_sum + half), save);
  }
  return sums;
}

}  // namespace recfourier::engine
