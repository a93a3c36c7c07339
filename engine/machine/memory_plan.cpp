#include "recfourier/engine/memory_plan.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "recfourier/core/error.hpp"

namespace recfourier::engine {
namespace {

int pieces(int total, int piece) { return (total + piece - 1) / piece; }

/// The smallest piece that cuts `total` into no more pieces than `most` does.
int even_piece(int total, std::size_t most) {
  return pieces(total, pieces(total, static_cast<int>(std::min<std::size_t>(most, total))));
}

std::size_t plane_bytes(const MemoryProblem& problem, const MemoryNeed& need) {
  return problem.halves * need.plane_bytes;
}

std::size_t class_bytes(const MemoryProblem& problem, const MemoryNeed& need) {
  return problem.planes * plane_bytes(problem, need);
}

/// Half maps are finished before the full map, so their sums have to survive.
std::size_t finish_bytes(const MemoryProblem& problem, const MemoryNeed& need) {
  return problem.halves > 1 ? std::max(need.finish_bytes, need.last_finish_bytes) : need.last_finish_bytes;
}

std::size_t host_finish_bytes(const MemoryProblem& problem) {
  return class_bytes(problem, problem.host) +
         std::max(problem.host.least_batch_bytes, finish_bytes(problem, problem.host));
}

std::size_t minus(std::size_t a, std::size_t b) { return a - std::min(a, b); }

/// What a device with `room` puts in host memory of `bytes`. Arrays move whole, and none is larger than a pair of sums.
std::size_t spilled_bytes(const MemoryProblem& problem, std::size_t bytes, std::size_t room) {
  return bytes <= room ? 0 : std::min(bytes, bytes - room + problem.planes * problem.backend.plane_bytes);
}

/// The host memory of a finish by the device.
std::size_t borrowed_bytes(const MemoryProblem& problem, FinishPlace place) {
  const std::size_t sums = class_bytes(problem, problem.backend);
  const std::size_t finish = finish_bytes(problem, problem.backend);
  return place == FinishPlace::spilled ? spilled_bytes(problem, sums + finish, problem.backend_bytes)
                                       : sums + spilled_bytes(problem, finish, problem.backend_bytes);
}

bool device_can_finish(const MemoryProblem& problem, FinishPlace place) {
  const std::size_t least = problem.backend.spilling_finish_bytes;
  const std::size_t sums = place == FinishPlace::spilled ? class_bytes(problem, problem.backend) : 0;
  return problem.on_device && least > 0 &&
         sums + std::max(least, problem.backend.least_batch_bytes) <= problem.backend_bytes &&
         borrowed_bytes(problem, place) + problem.extra_host_bytes <= problem.host_bytes;
}

std::string exactly(std::size_t bytes) { return fmt::format("{} bytes ({})", bytes, format_bytes(bytes)); }

[[noreturn]] void refuse(const MemoryProblem& problem, const char* memory, std::size_t needed, std::size_t available,
                         const MemoryLimit& limit) {
  throw Error(
      Subject::memory,
      fmt::format(
          "not enough {} memory: this job needs at least {}, and {} are available ({}). {}, or use a smaller --box or "
          "--padding{}",
          memory, exactly(needed), exactly(available), limit.text,
          limit.is_option ? "Raise --max_memory" : "Free some memory",
          problem.halves > 1 ? ", or make each half map on its own with --subset" : ""));
}

}  // namespace

MemoryPlan plan_memory(const MemoryProblem& problem) {
  const MemoryNeed& need = problem.backend;
  const std::size_t extra = problem.on_device ? 0 : problem.extra_host_bytes;
  const std::size_t room = minus(problem.backend_bytes, extra);
  const std::size_t one_plane = plane_bytes(problem, need);
  const std::size_t one_class = class_bytes(problem, need);
  const std::size_t finish = finish_bytes(problem, need);
  // Small batches are slow, and so are many passes. When both compete, batches get a quarter.
  const std::size_t batches = std::max(need.least_batch_bytes, std::min(need.good_batch_bytes, room / 4));

  if (problem.on_device && problem.extra_host_bytes > problem.host_bytes) {  // Wherever the sums are finished.
    refuse(problem, "host", problem.extra_host_bytes, problem.host_bytes, {});
  }

  MemoryPlan plan{.slab_planes = problem.planes, .backend_bytes = room};
  const std::size_t least_whole = one_class + std::max(need.least_batch_bytes, finish);
  if (least_whole <= room && problem.largest_slab >= problem.planes) {
    const std::size_t classes = minus(room, std::max(batches, finish)) / one_class;
    plan.classes_per_pass = even_piece(problem.classes, std::max<std::size_t>(classes, 1));
    return plan;
  }

  if (problem.largest_slab >= problem.planes && device_can_finish(problem, FinishPlace::spilled)) {
    plan.finish = FinishPlace::spilled;
    return plan;
  }

  const std::size_t least_slab = one_plane + need.least_batch_bytes;
  if (problem.on_device && least_slab > room) refuse(problem, "device", least_slab, room, problem.backend_limit);
  if (device_can_finish(problem, FinishPlace::streamed)) {
    plan.finish_bytes = room;
    plan.finish = FinishPlace::streamed;
  } else if (problem.on_device) {
    const std::size_t in_memory = host_finish_bytes(problem);
    const std::size_t least = std::min(in_memory, problem.least_disk_finish_bytes) + problem.extra_host_bytes;
    if (least > problem.host_bytes) refuse(problem, "host", least, problem.host_bytes, {});
    plan.finish_bytes = problem.host_bytes - problem.extra_host_bytes;
    plan.finish = in_memory <= plan.finish_bytes ? FinishPlace::host : FinishPlace::disk;
  } else {
    const std::size_t least = std::max(least_slab, problem.least_disk_finish_bytes);
    if (least > room) {
      refuse(problem, "host", std::min(least, least_whole) + extra, problem.backend_bytes, problem.backend_limit);
    }
    plan.finish_bytes = room;
    plan.finish = FinishPlace::disk;
  }
  if (plan.finish == FinishPlace::disk) plan.finish_bytes = std::min(plan.finish_bytes, problem.good_disk_finish_bytes);

  plan.slab_planes =
      even_piece(problem.planes, std::clamp<std::size_t>(minus(room, batches) / one_plane, 1, problem.largest_slab));
  // A backend that shares its memory with the finish has to be gone by then, so it cannot keep further classes.
  if (problem.on_device && plan.finish != FinishPlace::streamed && plan.slab_planes == problem.planes) {
    plan.classes_per_pass = even_piece(problem.classes, std::max<std::size_t>(minus(room, batches) / one_class, 1));
  }
  return plan;
}

int pass_count(const MemoryProblem& problem, const MemoryPlan& plan) {
  return pieces(problem.classes, plan.classes_per_pass) * pieces(problem.planes, plan.slab_planes);
}

std::string summarize(const MemoryProblem& problem, const MemoryPlan& plan) {
  const int passes = pass_count(problem, plan);
  std::string text = fmt::format("{} pass{} over the images", passes, passes == 1 ? "" : "es");
  if (plan.slab_planes < problem.planes) {
    text += fmt::format(", in slabs of {} of the grid's {} planes", plan.slab_planes, problem.planes);
  }
  if (problem.classes > 1) text += fmt::format(", {} of {} classes at a time", plan.classes_per_pass, problem.classes);
  if (plan.finish == FinishPlace::spilled || plan.finish == FinishPlace::streamed) {
    text += ", finished on the GPU through host memory";
  }
  if (plan.finish == FinishPlace::host) text += ", finished on the host";
  if (plan.finish == FinishPlace::disk) text += ", finished through scratch files";
  return text;
}

std::string describe(const MemoryProblem& problem, const MemoryPlan& plan) {
  const std::size_t held = plane_bytes(problem, problem.backend) * plan.slab_planes * plan.classes_per_pass;
  const std::size_t batches = std::min(problem.backend.good_batch_bytes, minus(plan.backend_bytes, held));

  std::string text = "memory plan: " + summarize(problem, plan);
  text += fmt::format("\n  available: {} of {} memory ({})", exactly(problem.backend_bytes),
                      problem.on_device ? "device" : "host", problem.backend_limit.text);
  text += fmt::format("\n  sums: {} at a time, of {} in all", format_bytes(held),
                      format_bytes(class_bytes(problem, problem.backend) * problem.classes));
  text += fmt::format("\n  batches: {}", format_bytes(batches));
  if (plan.finish == FinishPlace::backend) {
    return text +
           fmt::format("\n  finish: {} in place of the batches", format_bytes(finish_bytes(problem, problem.backend)));
  }
  const std::size_t bytes = plan.finish == FinishPlace::host   ? host_finish_bytes(problem)
                            : plan.finish == FinishPlace::disk ? plan.finish_bytes
                                                               : borrowed_bytes(problem, plan.finish);
  return text + fmt::format("\n  finish: {} of host memory", format_bytes(bytes));
}

std::string format_bytes(std::size_t bytes) {
  constexpr std::array kUnits{"KiB", "MiB", "GiB", "TiB"};
  double value = static_cast<double>(bytes) / 1024;
  std::size_t unit = 0;
  for (; value >= 1024 && unit + 1 < kUnits.size(); ++unit) value /= 1024;
  return fmt::format("{:.2f} {}", value, kUnits[unit]);
}

}  // namespace recfourier::engine
