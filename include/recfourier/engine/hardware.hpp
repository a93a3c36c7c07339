#pragma once

// What the engine needs to know of a Placement. Tests make their own, with cpu backends standing in for devices.

#include <cstddef>
#include <functional>
#include <memory>
#include <string>

#include "recfourier/engine/engine.hpp"
#include "recfourier/engine/memory_plan.hpp"

namespace recfourier::engine {

struct Hardware {
  /// Called on several threads at once, with `worker` below `workers`.
  std::function<std::unique_ptr<Backend>(const BackendOptions&, std::size_t worker)> make_backend;
  std::size_t workers = 1;  ///< This process's backends.
  int threads = 1;          ///< For all of them together.
  bool on_device = false;
  MemoryNeed need{};
  std::size_t backend_bytes = 0;
  std::size_t host_bytes = 0;
  MemoryLimit backend_limit{};
  /// For sums in host memory. Needed if `need` has spilling_finish_bytes.
  std::function<std::unique_ptr<Finisher>(const BackendOptions&)> make_finisher{};
};

/// `plan` must outlive the result.
Hardware hardware_for(const Plan& plan, const Placement& placement, const EngineOptions& options, const Ranks& ranks);

/// What each backend on a device may take of it.
std::size_t device_share_bytes(const Device& device, std::optional<std::size_t> cap_bytes);

MemoryProblem memory_problem(const Plan& plan, const SumLayout& layout, const Hardware& hardware,
                             const EngineOptions& options);

std::unique_ptr<Engine> reconstruct(const Plan& plan, Job job, Hardware hardware, const EngineOptions& options,
                                    Observer& observer, Ranks& ranks);

}  // namespace recfourier::engine
