#pragma once

#include <string>

namespace recfourier {

/// The CPUs that this process may use: its affinity mask, capped by a control group's quota (containers, Slurm) and by
/// what `ulimit -v` has room for. /proc and /sys are sought under `root`.
int usable_cpus(const std::string& root = "");

}  // namespace recfourier
