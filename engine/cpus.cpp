#include "recfourier/engine/cpus.hpp"

#include <fmt/core.h>
#include <sched.h>

#include <algorithm>
#include <cstdint>
#include <fstream>
#include <thread>

namespace recfourier {
namespace {

/// Lowers `cpus` to the quota of a control group, and of each of its ancestors.
int within_quota(int cpus, const std::string& mount, std::string group) {
  while (true) {
    // No quota reads "max" in version 2, and -1 in version 1.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (!(std::ifstream(mount + group + "/cpu.max") >> quota >> period)) {
      std::ifstream(mount + group + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(mount + group + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cpus = static_cast<int>(std::min<std::int64_t>(cpus, (quota + period - 1) / period));
    const std::size_t slash = group.rfind('/');
    if (slash == std::string::npos) return cpus;
    group.erase(slash);
  }
}

}  // namespace

int usable_cpus(const std::string& root) {
  cpu_set_t allowed;
  int cpus = sched_getaffinity(0, sizeof allowed, &allowed) == 0
                 ? CPU_COUNT(&allowed)
                 : static_cast<int>(std::thread::hardware_concurrency());
  // Each line is NUMBER:CONTROLLERS:GROUP, and version 2 names no controller.
  std::ifstream groups(root + "/proc/self/cgroup");
  for (std::string line; std::getline(groups, line);) {
    const std::size_t first = line.find(':');
    const std::size_t second = line.find(':', first + 1);
    if (second == std::string::npos) continue;
    const std::string controllers = fmt::format(",{},", line.substr(first + 1, second - first - 1));
    if (controllers == ",,") {
      cpus = within_quota(cpus, root + "/sys/fs/cgroup", line.substr(second + 1));
    } else if (controllers.find(",cpu,") != std::string::npos) {
      cpus = within_quota(cpus, root + "/sys/fs/cgroup/cpu", line.substr(second + 1));
    }
  }
  return std::max(1, cpus);
}

}  // namespace recfourier
