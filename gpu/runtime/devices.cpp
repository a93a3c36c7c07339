#include <dlfcn.h>
#include <fmt/core.h>

#include <cstdlib>
#include <filesystem>
#include <future>

#include "gpu/finish/volume_kernels.hpp"
#include "gpu/runtime/cuda_support.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/gpu/close_device.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::gpu {
namespace {

std::string version_text(int version) { return fmt::format("{}.{}", version / 1000, version % 1000 / 10); }

std::string visibility_hint() {
  const char* visible = std::getenv("CUDA_VISIBLE_DEVICES");
  return visible == nullptr ? "" : fmt::format(" (CUDA_VISIBLE_DEVICES is '{}')", visible);
}

struct Census {
  int count = 0;
  int driver_version = 0;
  Cause cause = Cause::none;
  std::string problem;
};

Census take_census() {
  Census census;
  const cudaError_t status = cudaGetDeviceCount(&census.count);
  if (cudaDriverGetVersion(&census.driver_version) != cudaSuccess) census.driver_version = 0;
  if (status == cudaSuccess && census.count > 0) return census;

  cudaGetLastError();
  census.count = 0;
  if (census.driver_version == 0) {
    census.cause = Cause::no_driver;
    census.problem = "no NVIDIA driver was found";
  } else if (status == cudaErrorInsufficientDriver) {
    census.cause = Cause::old_driver;
    census.problem =
        fmt::format("the NVIDIA driver supports CUDA {}, which is older than this program's CUDA {} runtime",
                    version_text(census.driver_version), version_text(CUDART_VERSION));
  } else if (status == cudaSuccess || status == cudaErrorNoDevice) {
    census.cause = Cause::no_device;
    census.problem = "the NVIDIA driver sees no GPU" + visibility_hint();
  } else {
    census.cause = Cause::driver_failed;
    census.problem =
        fmt::format("the NVIDIA driver did not start: {}{}", cudaGetErrorString(status), visibility_hint());
  }
  return census;
}

DeviceInfo describe(int device) {
  cudaDeviceProp properties{};
  check(cudaGetDeviceProperties(&properties, device));
  return {device, properties.name, 10 * properties.major + properties.minor, properties.totalGlobalMem,
          std::string(properties.uuid.bytes, sizeof properties.uuid.bytes)};
}

}  // namespace

Diagnosis diagnose() {
  const Census census = take_census();
  Diagnosis diagnosis{{}, census.cause, census.problem, "CUDA runtime " + version_text(CUDART_VERSION)};
  if (census.driver_version != 0) diagnosis.versions += ", driver " + version_text(census.driver_version);
  Cause suspect = Cause::no_cufft;
  try {
    if (census.count > 0) cufft();
    suspect = Cause::driver_failed;
    for (int device = 0; device < census.count; ++device) diagnosis.devices.push_back(describe(device));
  } catch (const Error& error) {
    diagnosis.devices.clear();
    diagnosis.cause = suspect;
    diagnosis.problem = error.what();
  }
  return diagnosis;
}

std::string cufft_file() {
  Dl_info library{};
  if (dladdr(reinterpret_cast<void*>(cufft().create), &library) == 0) throw Error("cuFFT lies in no file");
  return std::filesystem::path(library.dli_fname).lexically_normal();
}

std::size_t open_device(int device) {
  const Census census = take_census();
  if (census.count == 0) throw Error(census.problem);
  if (device < 0 || device >= census.count) {
    throw Error(fmt::format("no such device: GPU {} was asked for, and they are numbered 0 to {}{}", device,
                            census.count - 1, visibility_hint()));
  }
  try {
    auto loading = std::async(std::launch::async, cufft);
    const DeviceScope scope(device);
    check(kernel_status());
    loading.get();
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes));
    // cuFFT's kernels and tables are loaded later, and allocations are rounded up.
    constexpr std::size_t kReserveBytes = std::size_t{256} << 20;
    return free_bytes > kReserveBytes ? free_bytes - kReserveBytes : 0;
  } catch (const Error& error) {
    const DeviceInfo info = describe(device);
    throw Error(fmt::format("GPU {} ({}, compute capability {}.{}) cannot be used: {}", device, info.name,
                            info.compute_capability / 10, info.compute_capability % 10, error.what()));
  }
}

// The process's end does the same, so a refusal is no fault.
void close_device(int device) {
  if (cudaSetDevice(device) == cudaSuccess) cudaDeviceReset();
}

void copy_to_host(int device, const void* source, std::span<std::byte> destination) {
  const DeviceScope scope(device);
  check(cudaMemcpy(destination.data(), source, destination.size(), cudaMemcpyDeviceToHost));
}

}  // namespace recfourier::gpu
