#pragma once

#include <cstddef>
#include <string>

namespace recfourier::engine {

/// What this process can still take without swapping or being killed: the kernel's MemAvailable, or less under a
/// control group's limit (containers, Slurm) or `ulimit -v`. /proc and /sys are sought under `root`.
std::size_t available_host_bytes(const std::string& root = "");

}  // namespace recfourier::engine
