#pragma once

// How a job is cut into passes so that it fits. This is arithmetic only: it asks the machine nothing.

#include <cstddef>
#include <cstdint>
#include <limits>
#include <string>

#include "recfourier/core/backend.hpp"

namespace recfourier::engine {

/// What limits the memory that may be taken.
struct MemoryLimit {
  bool is_option = false;  ///< --max_memory does.
  std::string text = "what is free";
};

struct MemoryProblem {
  int planes = 0;
  int classes = 1;
  int halves = 1;
  int largest_slab = std::numeric_limits<int>::max();  ///< What another rank can hold.

  bool on_device = false;  ///< Else the backend lives in host memory, and `host_bytes` is not used.
  MemoryNeed backend{};
  MemoryNeed host{};  ///< Of a cpu backend that finishes a device's sums.
  /// The host memory that a finish through scratch files takes at least, and what it can put to use.
  std::size_t least_disk_finish_bytes = 0;
  std::size_t good_disk_finish_bytes = 0;
  /// Host memory beside the backends': finished half maps, and planes in transit.
  std::size_t extra_host_bytes = 0;

  std::size_t backend_bytes = 0;  ///< What each backend may take.
  std::size_t host_bytes = 0;
  MemoryLimit backend_limit{};
};

/// Where the sums become a map. From best to worst: backend, spilled, streamed, host, disk.
enum class FinishPlace : std::uint8_t {
  backend,
  host,
  disk,
  spilled,   ///< By the device that holds the sums, which moves what it has no room for to host memory.
  streamed,  ///< By a device, from slabs that were put together in host memory.
};

struct MemoryPlan {
  int classes_per_pass = 1;  ///< 1 if there are slabs.
  int slab_planes = 0;
  FinishPlace finish = FinishPlace::backend;
  std::size_t backend_bytes = 0;  ///< BackendOptions::memory_bytes for the backends that insert.
  std::size_t finish_bytes = 0;   ///< The same for the one that finishes elsewhere.

  bool finishes_in_place() const { return finish == FinishPlace::backend || finish == FinishPlace::spilled; }
};

/// Takes the fewest passes that leave room for batches of a fair size.
/// If nothing fits, throws Error with the bytes needed, the bytes available and the options that lower the need.
MemoryPlan plan_memory(const MemoryProblem& problem);

int pass_count(const MemoryProblem& problem, const MemoryPlan& plan);

/// The passes and the place of the finish, in one line.
std::string summarize(const MemoryProblem& problem, const MemoryPlan& plan);

/// A few lines for the user, with no final newline.
std::string describe(const MemoryProblem& problem, const MemoryPlan& plan);

/// Such as "1.50 GiB".
std::string format_bytes(std::size_t bytes);

}  // namespace recfourier::engine
