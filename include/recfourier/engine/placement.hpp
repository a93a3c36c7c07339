#pragma once

// Which backend does the work, and on which devices.

#include <cstddef>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/backend_choice.hpp"
#include "recfourier/engine/ranks.hpp"

namespace recfourier::engine {

struct BackendRequest {
  BackendChoice kind = BackendChoice::automatic;
  std::vector<int> devices{};  ///< --device, or empty. One process uses them all, and a rank takes the next.
  /// Under Xmipp's names: ids that CUDA_VISIBLE_DEVICES lists may stand for their place in that list.
  bool accept_physical_ids = false;
  int gpus_per_node = 0;  ///< -gpusPerNode, or 0. A node's ranks beyond this number stay idle.
  int threads = 0;        ///< 0 is this process's share of the cores.
};

struct Device {
  int index = 0;
  std::size_t free_bytes = 0;
  int backends = 1;   ///< Those that share it, over all ranks.
  int processes = 1;  ///< The ranks that share it.
};

struct Placement {
  BackendChoice kind = BackendChoice::cpu;  ///< Never `automatic`.
  std::vector<Device> devices{};            ///< One for each GPU backend of this process.
  int threads = 1;
  bool idle = false;          ///< A spare rank, which takes no particles.
  std::string description{};  ///< Such as "gpu 0 (NVIDIA H100)" or "cpu, 16 threads".
  std::string notice{};       ///< Why `automatic` took the CPU, in one line. Else empty.
  std::string uuid{};         ///< Of the first device.
};

/// Starts the devices, which takes some tenths of a second: call it through std::async while reading the table.
/// It makes no collective call. Throws Error with the cause if a GPU was asked for and is not usable.
Placement choose_backend(const BackendRequest& request, const Ranks& ranks = {});

/// Collective. Counts the ranks on each GPU by its UUID, since a launcher may show every rank another one as number 0.
Placement count_sharers(Placement placement, Ranks& ranks);

/// The devices that a process takes when `count` are usable, without their free bytes. Empty for a spare rank.
/// `visible` is the value of CUDA_VISIBLE_DEVICES, and `node_size` is 0 for a process on its own.
std::vector<Device> assign_devices(const BackendRequest& request, int count, std::string_view visible, int node_rank,
                                   int node_size);

}  // namespace recfourier::engine
