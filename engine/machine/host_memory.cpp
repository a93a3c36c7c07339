#include "recfourier/engine/host_memory.hpp"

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

}  // namespace

std::size_t available_host_bytes(const std::string& root) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto available_kib = number_in(root + "/proc/meminfo", "MemAvailable:");
  std::size_t bytes = available_kib ? *available_kib << 10U : sysconf(_SC_PHYS_PAGES) * page_bytes;

  for (const ControlGroup& group : control_groups("memory", root)) bytes = std::min(bytes, room_in(group));

  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    const std::size_t mapped = number_in(root + "/proc/self/statm").value_or(0) * page_bytes;
    bytes =
        std::min<std::size_t>(bytes, address_space.rlim_cur - std::min<std::size_t>(address_space.rlim_cur, mapped));
  }
  return bytes;
}

}  // namespace recfourier::engine
