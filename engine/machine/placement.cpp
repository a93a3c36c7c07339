#include "recfourier/engine/placement.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cstdlib>
#include <future>
#include <limits>
#include <map>
#include <thread>

#include "recfourier/core/error.hpp"
#include "recfourier/engine/cpus.hpp"
#include "recfourier/engine/digest.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::engine {
namespace {

/// The cores that this process may use, but no more than its share of the machine's.
int share_of_cores(int node_size) {
  const int online = std::max(1, static_cast<int>(std::thread::hardware_concurrency()));
  return std::max(1, std::min(usable_cpus(), online / node_size));
}

/// The numbers at the start of a list such as "2,3,".
std::vector<int> listed_ids(std::string_view list) {
  std::vector<int> ids;
  while (!list.empty()) {
    int id = 0;
    if (std::from_chars(list.data(), list.data() + list.size(), id).ec != std::errc{}) break;
    ids.push_back(id);
    const std::size_t comma = list.find(',');
    list.remove_prefix(comma == std::string_view::npos ? list.size() : comma + 1);
  }
  return ids;
}

/// Some Scipion protocols hide the other GPUs and still name the chosen ones by their physical ids.
std::vector<int> renumber(const std::vector<int>& ids, int count, std::string_view visible) {
  if (std::ranges::all_of(ids, [&](int id) { return id < count; })) return ids;
  const std::vector<int> listed = listed_ids(visible);
  std::vector<int> places;
  for (const int id : ids) {
    const auto found = std::ranges::find(listed, id);
    if (found == listed.end()) return ids;
    places.push_back(static_cast<int>(found - listed.begin()));
  }
  return places;
}

void open_devices(std::vector<Device>& devices) {
  std::map<int, std::shared_future<std::size_t>> free_bytes;
  const auto launch = devices.size() > 1 ? std::launch::async : std::launch::deferred;
  for (const Device& device : devices) {
    if (!free_bytes.contains(device.index)) {
      free_bytes[device.index] = std::async(launch, gpu::open_device, device.index);
    }
  }
  for (Device& device : devices) device.free_bytes = free_bytes[device.index].get();
}

/// On a shared machine the first GPU can be full, or reserved by another process.
Device first_usable_device(int count) {
  std::string first_problem;
  for (int index = 0; index < count; ++index) {
    try {
      return {.index = index, .free_bytes = gpu::open_device(index)};
    } catch (const Error& error) {
      if (index == 0) first_problem = error.what();
    }
  }
  throw Error(first_problem);
}

void place_on_gpu(const BackendRequest& request, const Ranks& ranks, Placement& placement) {
  const gpu::Diagnosis diagnosis = gpu::diagnose();
  if (diagnosis.devices.empty()) throw Error(diagnosis.problem);
  const auto count = static_cast<int>(diagnosis.devices.size());

  std::vector<Device> devices;
  if (ranks.size() == 1 && request.devices.empty() && request.gpus_per_node == 0) {
    devices = {first_usable_device(count)};
  } else {
    const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
    const int node_size = ranks.size() == 1 ? 0 : ranks.node_size();
    devices = assign_devices(request, count, visible ? visible : "", ranks.node_rank(), node_size);
    open_devices(devices);
  }

  placement.kind = BackendChoice::gpu;
  placement.idle = devices.empty();
  for (const Device& device : devices) {
    placement.description += fmt::format("{}{} ({})", placement.description.empty() ? "gpu " : ", ", device.index,
                                         diagnosis.devices.at(device.index).name);
  }
  if (!devices.empty()) placement.uuid = diagnosis.devices.at(devices.front().index).uuid;
  placement.devices = std::move(devices);
}

}  // namespace

std::vector<Device> assign_devices(const BackendRequest& request, int count, std::string_view visible, int node_rank,
                                   int node_size) {
  std::vector<int> ids = request.accept_physical_ids ? renumber(request.devices, count, visible) : request.devices;
  if (ids.empty()) {
    const int wanted = request.gpus_per_node > 0 ? request.gpus_per_node : (node_size > 0 ? count : 1);
    for (int id = 0; id < std::min(wanted, count); ++id) ids.push_back(id);
  }

  if (node_size == 0) {
    std::vector<Device> devices;
    devices.reserve(ids.size());
    for (const int id : ids)
      devices.push_back({.index = id, .backends = static_cast<int>(std::ranges::count(ids, id))});
    return devices;
  }

  // Xmipp has a rank that only hands out work. Here it would share a GPU and make that one the slowest.
  const int working = request.gpus_per_node > 0 ? std::min(node_size, request.gpus_per_node) : node_size;
  if (node_rank >= working) return {};
  const int id = ids[node_rank % ids.size()];
  int sharers = 0;
  for (int rank = 0; rank < working; ++rank) sharers += ids[rank % ids.size()] == id ? 1 : 0;
  return {{.index = id, .backends = sharers, .processes = sharers}};
}

Placement choose_backend(const BackendRequest& request, const Ranks& ranks) {
  Placement placement;
  placement.threads = request.threads > 0 ? request.threads : share_of_cores(ranks.node_size());
  if (request.kind == BackendChoice::reference) {
    placement.kind = BackendChoice::reference;
    placement.description = "reference";
  } else if (request.kind != BackendChoice::cpu) {
    try {
      place_on_gpu(request, ranks, placement);
    } catch (const Error& error) {
      if (request.kind == BackendChoice::gpu || !request.devices.empty()) {
        throw Error(Subject::device, fmt::format("no usable GPU: {}. {}", error.what(), gpu::kWhereToLook));
      }
      placement.notice = fmt::format("using the CPU, since no GPU is usable: {}. {}", error.what(), gpu::kWhereToLook);
    }
  }
  if (placement.kind == BackendChoice::cpu) {
    placement.description = fmt::format("cpu, {} thread{}", placement.threads, placement.threads == 1 ? "" : "s");
  }
  if (ranks.size() > 1) placement.description += fmt::format(", on the first of {} MPI ranks", ranks.size());
  return placement;
}

Placement count_sharers(Placement placement, Ranks& ranks) {
  if (ranks.size() == 1) return placement;
  const std::size_t own = Digest().add_all(placement.uuid).value();
  std::vector<std::size_t> gpus(ranks.size(), std::numeric_limits<std::size_t>::max());
  if (!placement.devices.empty()) gpus[ranks.rank()] = own;
  ranks.take_least(gpus);
  for (Device& device : placement.devices)
    device.backends = device.processes = static_cast<int>(std::ranges::count(gpus, own));
  return placement;
}

}  // namespace recfourier::engine
