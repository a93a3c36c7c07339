#pragma once

#include <cstddef>
#include <optional>
#include <string>

namespace recfourier::engine {

/// What `ulimit -v` allows, if it is set.
std::optional<std::size_t> address_space_limit();

/// What this process can still take without swapping or being killed: the kernel's MemAvailable, or less under a
/// control group's limit (containers, Slurm) or `ulimit -v`. /proc and /sys are sought under `root`.
/// `threads` are yet to start, and their stacks count against `ulimit -v`.
std::size_t available_host_bytes(const std::string& root = "", int threads = 0);

/// Under `ulimit -v`, keeps threads from reserving address space that they never use: 64 MiB each for malloc, and 8 MiB
/// for a stack. It changes the whole process, so only a program calls it, before its first thread.
void save_address_space();

}  // namespace recfourier::engine
