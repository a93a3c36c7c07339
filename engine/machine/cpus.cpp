#include "recfourier/engine/cpus.hpp"

#include <omp.h>
#include <sys/resource.h>

#include <algorithm>
#include <cstdint>
#include <fstream>

#include "engine/machine/control_groups.hpp"

namespace recfourier {

int usable_cpus(const std::string& root) {
  // Not the affinity of this thread, which OMP_PROC_BIND narrows to one core.
  int cpus = omp_get_num_procs();
  for (const engine::ControlGroup& group : engine::control_groups("cpu", root)) {
    // No quota reads "max" in version 2, and -1 in version 1.
    std::int64_t quota = 0;
    std::int64_t period = 0;
    if (group.version == 2) {
      std::ifstream(group.folder + "/cpu.max") >> quota >> period;
    } else {
      std::ifstream(group.folder + "/cpu.cfs_quota_us") >> quota;
      std::ifstream(group.folder + "/cpu.cfs_period_us") >> period;
    }
    if (quota > 0 && period > 0) cpus = static_cast<int>(std::min<std::int64_t>(cpus, (quota + period - 1) / period));
  }
  // Under `ulimit -v`, the threads' stacks may take a quarter of the address space.
  constexpr rlim_t kBytesPerCpu = rlim_t{32} << 20U;
  if (rlimit limit{}; getrlimit(RLIMIT_AS, &limit) == 0) {
    cpus = static_cast<int>(std::min<rlim_t>(cpus, limit.rlim_cur / kBytesPerCpu));
  }
  return std::max(1, cpus);
}

}  // namespace recfourier
