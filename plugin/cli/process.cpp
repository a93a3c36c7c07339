#include "plugin/cli/process.hpp"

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

/// CUDA sets up eight queues to each GPU and takes them down again, which costs a tenth of a second. Two are as fast.
void use_few_gpu_queues() { setenv("CUDA_DEVICE_MAX_CONNECTIONS", "2", 0); }

}  // namespace

void prepare_process() {
  use_few_gpu_queues();
  guard_writes();
  engine::save_address_space();
}

}  // namespace recfourier::cli
