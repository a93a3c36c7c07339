#include "engine/passes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <chrono>
#include <optional>

#include "engine/disk_finisher.hpp"
#include "recfourier/cpu_reference/cpu_backend.hpp"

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

Passes::Passes(const Plan& plan, const SumsHeader& header, const Hardware& hardware, const EngineOptions& options,
               const Hooks& hooks, Ranks& ranks)
    : plan_(plan), header_(header), hardware_(hardware), options_(options), hooks_(hooks), ranks_(ranks) {
  const MemoryProblem problem = memory_problem(plan, header.layout, hardware, options);
  memory_ = agree_on_plan(problem, ranks);
  outcome_.passes = pass_count(problem, memory_);
  if (!ranks.is_writer()) return;

  if (memory_.finish == FinishPlace::disk) check_scratch_space(plan, header.layout.halves);
  if (hooks.notice && (outcome_.passes > 1 || memory_.finish != FinishPlace::backend)) {
    hooks.notice(fmt::format("to fit in {} of {} memory ({}): {}", format_bytes(problem.backend_bytes),
                             problem.on_device ? "device" : "host", problem.backend_limit,
                             summarize(problem, memory_)));
  }
  if (!options.save_sums.empty()) {
    saved_ = std::make_shared<SumsWriter>(options.save_sums, plan.grid(), header);
    outcome_.commit = [saved = saved_] { saved->commit(); };
  }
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
      .will_finish = whole && memory_.finish == FinishPlace::backend};
  return {plan_.grid(), hardware_, options, ranks_};
}

Outcome Passes::run(const Fill& fill) {
  const auto classes = static_cast<int>(header_.layout.classes.size());
  for (int first = 0; first < classes; first += memory_.classes_per_pass) {
    const Pass pass{first, std::min(memory_.classes_per_pass, classes - first), {0, plan_.grid().size}};
    if (memory_.finish == FinishPlace::backend) {
      finish_in_place(pass, fill);
    } else {
      finish_elsewhere(pass, fill);
    }
  }
  return outcome_;
}

void Passes::finish_in_place(const Pass& pass, const Fill& fill) {
  const int halves = header_.layout.halves;
  Workers workers = fill(pass);
  if (workers.total() > 1) {
    timed("gather_sums", [&] {
      for (int sum = 0; sum < pass.class_count * halves; ++sum) {
        workers.collect_in_first(sum, pass.planes, [this] { poll(); });
      }
    });
  }
  if (!ranks_.is_writer()) return;
  for (int i = 0; i < pass.class_count; ++i) deliver(workers.first(), pass.first_class + i, i * halves);
  add_times(workers.first());
}

void Passes::finish_elsewhere(const Pass& classes, const Fill& fill) {
  const int halves = header_.layout.halves;
  const int planes = plan_.grid().size;
  std::unique_ptr<Finisher> finisher;
  for (int first = 0; first < planes; first += memory_.slab_planes) {
    Pass pass = classes;
    pass.planes = {first, std::min(memory_.slab_planes, planes - first)};
    std::optional<Workers> workers = fill(pass);
    add_times(workers->first());
    // There are several slabs or several classes, never both, so one finisher at a time is enough.
    for (int i = 0; i < pass.class_count; ++i) {
      if (!finisher && ranks_.is_writer()) finisher = make_finisher();
      timed("gather_sums", [&] {
        for (int half = 0; half < halves; ++half) {
          workers->gather(i * halves + half, pass.planes, [&](const Planes& chunk) {
            poll();
            adding_to(*finisher, half)(chunk);
          });
        }
      });
      if (i + 1 == pass.class_count) workers.reset();
      if (finisher && first + pass.planes.count == planes) {
        deliver(*finisher, pass.first_class + i, 0);
        add_times(*finisher);
        finisher.reset();
      }
    }
  }
}

std::unique_ptr<Finisher> Passes::make_finisher() const {
  const BackendOptions options{.threads = hardware_.threads,
                               .sum_count = header_.layout.halves,
                               .memory_bytes = memory_.finish_bytes,
                               .expected_images = 1};
  if (memory_.finish == FinishPlace::host) return cpu::make_backend(plan_, options);
  return make_disk_finisher(plan_, options);
}

void Passes::deliver(Finisher& backend, int class_position, int first_sum) {
  const int halves = header_.layout.halves;
  ClassSums sums{.backend = backend, .class_number = header_.layout.classes[class_position], .sums = {}};
  for (int half = 0; half < halves; ++half) {
    const int pair = class_position * halves + half;
    sums.sums.push_back(first_sum + half);
    sums.particles.at(half) = header_.particles[pair];
    if (!saved_) continue;
    timed("save_sums", [&] {
      const auto save = [&](const Planes& planes) {
        poll();
        saved_->write(pair, planes);
      };
      stream_symmetrized(plan_, source_of(backend, first_sum + half), save, symmetrizing_bytes(plan_),
                         hardware_.threads);
    });
  }
  hooks_.deliver(sums);
}

void Passes::timed(const std::string& stage, const std::function<void()>& work) {
  const auto start_time = std::chrono::steady_clock::now();
  work();
  add_time({stage, std::chrono::duration<double>(std::chrono::steady_clock::now() - start_time).count()});
}

void Passes::add_times(Finisher& backend) {
  for (const StageTime& time : backend.stage_times()) add_time(time);
}

void Passes::add_time(const StageTime& time) {
  const auto known = std::ranges::find(outcome_.stages, time.name, &StageTime::name);
  if (known == outcome_.stages.end()) {
    outcome_.stages.push_back(time);
  } else {
    known->seconds += time.seconds;
  }
}

void Passes::poll() const {
  if (hooks_.poll) hooks_.poll();
}

}  // namespace recfourier::engine
