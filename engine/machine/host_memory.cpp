#include "recfourier/engine/host_memory.hpp"

#include <malloc.h>
#include <pthread.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>

#include "engine/machine/control_groups.hpp"

namespace recfourier::engine {
namespace {

constexpr std::size_t kUnlimited = std::numeric_limits<std::size_t>::max();

/// The number after the word `key`, or at the start of the file. Nothing for a missing file, or for "max".
std::optional<std::size_t> number_in(const std::string& path, const std::string& key = "") {
  std::ifstream file(path);
  std::string word;
  while (word != key && file >> word) {
  }
  std::size_t value = 0;
  if (file >> value) return value;
  return std::nullopt;
}

/// Cached files count as used, but the kernel drops them on demand.
std::size_t room_in(const ControlGroup& group) {
  const bool old = group.version == 1;
  const auto limit = number_in(group.folder + (old ? "/memory.limit_in_bytes" : "/memory.max"));
  if (!limit) return kUnlimited;
  const std::string statistics = group.folder + "/memory.stat";
  const std::string prefix = old ? "total_" : "";
  const std::size_t cached = number_in(statistics, prefix + "active_file").value_or(0) +
                             number_in(statistics, prefix + "inactive_file").value_or(0);
  const std::size_t usage = number_in(group.folder + (old ? "/memory.usage_in_bytes" : "/memory.current")).value_or(0);
  return *limit - std::min(*limit, usage - std::min(usage, cached));
}

/// What glibc gives a thread when the stack's size has no limit.
constexpr std::size_t kSmallStackBytes = std::size_t{2} << 20U;
/// Beside the main team of threads, others find the FSC and write maps.
constexpr std::size_t kTeams = 4;

}  // namespace

std::optional<std::size_t> address_space_limit() {
  rlimit limit{};
  if (getrlimit(RLIMIT_AS, &limit) != 0 || limit.rlim_cur == RLIM_INFINITY) return std::nullopt;
  return limit.rlim_cur;
}

// These calls only economise, so a refusal is no fault.
void save_address_space() {
  if (!address_space_limit()) return;
  mallopt(M_ARENA_MAX, 1);
  pthread_attr_t attributes;
  if (pthread_getattr_default_np(&attributes) != 0) return;
  if (pthread_attr_setstacksize(&attributes, kSmallStackBytes) == 0) pthread_setattr_default_np(&attributes);
  pthread_attr_destroy(&attributes);
}

std::size_t available_host_bytes(const std::string& root, int threads) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto available_kib = number_in(root + "/proc/meminfo", "MemAvailable:");
  std::size_t bytes = available_kib ? *available_kib << 10U : sysconf(_SC_PHYS_PAGES) * page_bytes;

  for (const ControlGroup& group : control_groups("memory", root)) bytes = std::min(bytes, room_in(group));

  if (const auto limit = address_space_limit()) {
    const std::size_t taken =
        number_in(root + "/proc/self/statm").value_or(0) * page_bytes + kTeams * threads * kSmallStackBytes;
    bytes = std::min(bytes, *limit - std::min(*limit, taken));
  }
  return bytes;
}

}  // namespace recfourier::engine
