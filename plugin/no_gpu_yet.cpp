#include "recfourier/core/error.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::gpu {

Diagnosis diagnose() { return {{}, "this program was built without CUDA", ""}; }
std::size_t open_device(int /*device*/) { throw Error(diagnose().problem); }
MemoryNeed memory_need(const Plan& /*plan*/) { return {}; }
std::unique_ptr<GpuBackend> make_backend(const Plan& /*plan*/, const BackendOptions& /*options*/, int /*device*/) {
  throw Error(diagnose().problem);
}
void copy_to_host(int /*device*/, const void* /*source*/, std::span<std::byte> /*destination*/) {
  throw Error(diagnose().problem);
}

}  // namespace recfourier::gpu
