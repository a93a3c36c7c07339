// The public interface in a build without CUDA: every way in gives the reason.

#include "recfourier/core/error.hpp"
#include "recfourier/gpu/close_device.hpp"
#include "recfourier/gpu/gpu_backend.hpp"
#include "recfourier/gpu/gpu_projector.hpp"
#include "recfourier/gpu/plane_copy.hpp"

namespace recfourier::gpu {
namespace {

constexpr const char* kReason = "this program was built without CUDA";

}  // namespace

Diagnosis diagnose() { return {.cause = Cause::built_without_cuda, .problem = kReason}; }

std::string cufft_file() { throw Error(kReason); }

std::size_t open_device(int /*device*/) { throw Error(kReason); }

void close_device(int /*device*/) {}

MemoryNeed memory_need(const Plan& /*plan*/) { throw Error(kReason); }

std::unique_ptr<GpuBackend> make_backend(const Plan& /*plan*/, const BackendOptions& /*options*/, int /*device*/) {
  throw Error(kReason);
}

std::unique_ptr<Finisher> make_finisher(const Plan& /*plan*/, const BackendOptions& /*options*/, int /*device*/) {
  throw Error(kReason);
}

bool copy_planes(Finisher& /*from*/, int /*from_sum*/, Finisher& /*to*/, int /*to_sum*/, PlaneRange /*planes*/) {
  return false;
}

std::size_t projector_bytes(const Plan& /*plan*/, const ProjectorOptions& /*options*/) { throw Error(kReason); }

std::unique_ptr<GpuProjector> make_projector(const Plan& /*plan*/, const ProjectorOptions& /*options*/,
                                             int /*device*/) {
  throw Error(kReason);
}

void copy_to_host(int /*device*/, const void* /*source*/, std::span<std::byte> /*destination*/) {
  throw Error(kReason);
}

}  // namespace recfourier::gpu
