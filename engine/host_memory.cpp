#include "engine/host_memory.hpp"

#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <fstream>
#include <limits>
#include <optional>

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

struct CgroupFiles {
  const char* mount;
  const char* limit;
  const char* usage;
  const char* statistics_prefix;
};
constexpr CgroupFiles kVersion1{"/sys/fs/cgroup/memory", "/memory.limit_in_bytes", "/memory.usage_in_bytes", "total_"};
constexpr CgroupFiles kVersion2{"/sys/fs/cgroup", "/memory.max", "/memory.current", ""};

/// The limit can be on any ancestor. Cached files count as used, but the kernel drops them on demand.
std::size_t room_in_cgroup(const std::string& root, const CgroupFiles& files, std::string group) {
  std::size_t room = kUnlimited;
  const std::string mount = root + files.mount;
  const std::string prefix = files.statistics_prefix;
  while (true) {
    const std::string folder = mount + group;
    if (const auto limit = number_in(folder + files.limit)) {
      const std::size_t cached = number_in(folder + "/memory.stat", prefix + "active_file").value_or(0) +
                                 number_in(folder + "/memory.stat", prefix + "inactive_file").value_or(0);
      const std::size_t usage = number_in(folder + files.usage).value_or(0);
      room = std::min(room, *limit - std::min(*limit, usage - std::min(usage, cached)));
    }
    const std::size_t slash = group.rfind('/');
    if (slash == std::string::npos) return room;
    group.erase(slash);
  }
}

}  // namespace

std::size_t available_host_bytes(const std::string& root) {
  const auto page_bytes = static_cast<std::size_t>(sysconf(_SC_PAGESIZE));
  const auto available_kib = number_in(root + "/proc/meminfo", "MemAvailable:");
  std::size_t bytes = available_kib ? *available_kib << 10U : sysconf(_SC_PHYS_PAGES) * page_bytes;

  // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controller.
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    if (line.starts_with("0::")) bytes = std::min(bytes, room_in_cgroup(root, kVersion2, line.substr(3)));
    if (const std::size_t at = line.find(":memory:"); at != std::string::npos) {
      bytes = std::min(bytes, room_in_cgroup(root, kVersion1, line.substr(at + 8)));
    }
  }

  rlimit address_space{};
  if (getrlimit(RLIMIT_AS, &address_space) == 0 && address_space.rlim_cur != RLIM_INFINITY) {
    const std::size_t mapped = number_in(root + "/proc/self/statm").value_or(0) * page_bytes;
    bytes =
        std::min<std::size_t>(bytes, address_space.rlim_cur - std::min<std::size_t>(address_space.rlim_cur, mapped));
  }
  return bytes;
}

}  // namespace recfourier::engine
