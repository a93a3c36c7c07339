#include "plugin/cli/process.hpp"

#include <fcntl.h>
#include <sys/resource.h>
#include <unistd.h>

#include <algorithm>
#include <cstdlib>

#include "plugin/cli/signals.hpp"
#include "recfourier/engine/host_memory.hpp"

namespace recfourier::cli {
namespace {

/// GCC's idle OpenMP threads spin for milliseconds. That makes a run ten times slower when other processes want the
/// same cores, and gains nothing when they do not. Where a cluster asks for bound threads, the runtime ties the first
/// one to a single core, and with it every thread that reads or writes. It reads its settings before main, so it is
/// linked statically and this runs first.
[[gnu::constructor(101)]] void configure_openmp() {
  setenv("OMP_PROC_BIND", "false", 1);
  if (std::getenv("OMP_WAIT_POLICY") == nullptr) setenv("GOMP_SPINCOUNT", "1000", 0);
}

/// CUDA sets up eight queues to each GPU and takes them down again, which costs a tenth of a second. One for kernels
/// and one for copies are as fast.
void use_few_gpu_queues() {
  setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", 0);
  setenv("CUDA_DEVICE_MAX_COPY_CONNECTIONS", "1", 0);
}

/// Linux doubles a process's table of open files as it fills, and once there are threads each step waits tens of
/// milliseconds for all cores. It never shrinks. This only saves time, so a refusal is no fault.
void make_room_for_open_files() {
  constexpr rlim_t kMostFiles = 4096;
  rlimit limit{};
  if (getrlimit(RLIMIT_NOFILE, &limit) != 0) return;
  const int last = fcntl(STDERR_FILENO, F_DUPFD_CLOEXEC, static_cast<int>(std::min(limit.rlim_cur, kMostFiles)) - 1);
  if (last >= 0) close(last);
}

}  // namespace

void prepare_process() {
  use_few_gpu_queues();
  guard_writes();
  make_room_for_open_files();
  engine::save_address_space();
}

}  // namespace recfourier::cli
