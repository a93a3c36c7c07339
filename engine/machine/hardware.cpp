#include "recfourier/engine/hardware.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "engine/disk/disk_finisher.hpp"
#include "engine/planes.hpp"
#include "recfourier/cpu/cpu_backend.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "recfourier/engine/host_memory.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::engine {
namespace {

/// From this size on, a cap on a GPU also covers what CUDA takes for itself.
constexpr std::size_t kWholeProcessCapBytes = 2'000'000'000;

void use_devices(const Plan& plan, const Placement& placement, const EngineOptions& options, Hardware& hardware) {
  hardware.make_backend = [&plan, devices = placement.devices](const BackendOptions& backend, std::size_t worker) {
    return gpu::make_backend(plan, backend, devices[worker].index);
  };
  hardware.make_finisher = [&plan, device = placement.devices.front().index](const BackendOptions& finisher) {
    return gpu::make_finisher(plan, finisher, device);
  };
  hardware.workers = placement.devices.size();
  hardware.on_device = true;
  hardware.need = gpu::memory_need(plan);

  const auto share = [&](const Device& device) { return device_share_bytes(device, options.max_memory_bytes); };
  const Device tightest = std::ranges::min(placement.devices, {}, share);
  hardware.backend_bytes = share(tightest);
  if (hardware.backend_bytes == device_share_bytes(tightest, std::nullopt) || !options.max_memory_bytes) {
    hardware.backend_limit.text = fmt::format("what is free on GPU {}", tightest.index);
  } else {
    hardware.backend_limit = {true, *options.max_memory_bytes >= kWholeProcessCapBytes
                                        ? "--max_memory, less what CUDA takes"
                                        : "--max_memory"};
  }
  if (tightest.backends > 1) hardware.backend_limit.text += fmt::format(", shared by {} backends", tightest.backends);
}

void use_host(const Plan& plan, const Placement& placement, const EngineOptions& options, const Ranks& ranks,
              Hardware& hardware) {
  const bool plain = placement.kind == BackendChoice::reference;
  hardware.make_backend = [&plan, plain](const BackendOptions& backend, std::size_t /*worker*/) {
    return plain ? reference::make_backend(plan, backend) : cpu::make_backend(plan, backend);
  };
  hardware.need = plain ? reference::memory_need(plan) : cpu::memory_need(plan, placement.threads);
  // Else --thr would change the slabs, then the batches, then the last bits.
  if (!plain) hardware.need.good_batch_bytes = cpu::memory_need(plan, 1).good_batch_bytes;

  const std::size_t share = hardware.host_bytes / ranks.node_size();
  hardware.backend_bytes = std::min(share, options.max_memory_bytes.value_or(share));
  if (address_space_limit()) {
    hardware.backend_limit.text += fmt::format(" under ulimit -v with --thr {}", placement.threads);
  }
  if (hardware.backend_bytes < share) hardware.backend_limit = {true, "--max_memory"};
  if (hardware.backend_bytes == share && ranks.node_size() > 1) {
    hardware.backend_limit.text += fmt::format(", shared by {} ranks", ranks.node_size());
  }
}

}  // namespace

std::size_t device_share_bytes(const Device& device, std::optional<std::size_t> cap_bytes) {
  const auto without_contexts = [](std::size_t bytes, int count) {
    return bytes - std::min(bytes, count * gpu::kContextBytes);
  };
  // The other ranks may not have started the device when this one asked what is free.
  std::size_t bytes = without_contexts(device.free_bytes, device.processes - 1);
  if (cap_bytes) {
    bytes = std::min(bytes, without_contexts(*cap_bytes, *cap_bytes >= kWholeProcessCapBytes ? device.processes : 0));
  }
  return bytes / device.backends;
}

Hardware hardware_for(const Plan& plan, const Placement& placement, const EngineOptions& options, const Ranks& ranks) {
  Hardware hardware;
  hardware.threads = placement.threads;
  hardware.host_bytes = available_host_bytes("", placement.threads);
  if (placement.kind == BackendChoice::gpu) {
    use_devices(plan, placement, options, hardware);
  } else {
    use_host(plan, placement, options, ranks, hardware);
  }
  return hardware;
}

MemoryProblem memory_problem(const Plan& plan, const SumLayout& layout, const Hardware& hardware,
                             const EngineOptions& options) {
  const Grid grid = plan.grid();
  const std::size_t map_bytes = sizeof(float) * plan.map_box() * plan.map_box() * plan.map_box();
  // Two chunks are in transit between backends, a third is being added, and a fourth goes to or from a file.
  std::size_t extra_bytes = 4 * chunk_planes(grid) * grid.plane_voxels() * kVoxelBytes;
  // Two half maps and their analysis, and the maps of the previous class while they are written.
  if (layout.halves > 1) {
    extra_bytes += 2 * map_bytes +
                   (options.analysis_bytes ? options.analysis_bytes(plan, layout.classes.size() > 1) : 2 * map_bytes);
  }
  // The full map comes beside them. A backend on the host counts it among what its finish takes.
  if (hardware.on_device && layout.halves > 1) extra_bytes += map_bytes;
  if (layout.classes.size() > 1) extra_bytes += (layout.halves > 1 ? 3 : 1) * map_bytes;
  return {.planes = grid.size,
          .classes = static_cast<int>(layout.classes.size()),
          .halves = layout.halves,
          .on_device = hardware.on_device,
          .backend = hardware.need,
          .host = cpu::memory_need(plan, hardware.threads),
          .least_disk_finish_bytes = least_disk_finisher_bytes(plan),
          .good_disk_finish_bytes = good_disk_finisher_bytes(plan),
          .extra_host_bytes = extra_bytes,
          .backend_bytes = hardware.backend_bytes,
          .host_bytes = hardware.host_bytes,
          .backend_limit = hardware.backend_limit};
}

}  // namespace recfourier::engine
