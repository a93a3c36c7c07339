#pragma once

// The CUDA backend, with no CUDA type in sight. It exists in a build without CUDA too, and then says so.
// Every call leaves the calling thread's current device and context as it found them.

#include <cstddef>
#include <cstdint>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier::gpu {

struct DeviceInfo {
  int index = 0;
  std::string name;
  int compute_capability = 0;  ///< 90 for 9.0.
  std::size_t total_bytes = 0;
  std::string uuid{};  ///< 16 bytes. Unlike `index`, it is the same in every process.
};

/// Why there is no GPU.
enum class Cause : std::uint8_t { none, built_without_cuda, no_driver, old_driver, no_device, driver_failed, no_cufft };

struct Diagnosis {
  std::vector<DeviceInfo> devices{};
  Cause cause = Cause::none;
  std::string problem{};   ///< The cause in words, with its details.
  std::string versions{};  ///< Of the driver and the runtime, where known.
};

/// What follows a Diagnosis::problem, or an Error of open_device(), that is shown to the user.
inline constexpr std::string_view kWhereToLook = "See \"When no GPU is found\" in docs/install.md";

/// The file of the cuFFT that a GPU would use. Needs no driver. Throws Error if it cannot be loaded.
std::string cufft_file();

/// Lists the GPUs without starting one.
Diagnosis diagnose();

/// Starts a device, checks that this build's kernels run on it, and returns its free bytes. Throws Error with the
/// cause if it is not usable. The first call takes some tenths of a second, so make it while reading the table.
std::size_t open_device(int device);

/// What CUDA itself takes of a device for one process, beside MemoryNeed. open_device() has already subtracted it.
inline constexpr std::size_t kContextBytes = std::size_t{768} << 20;

/// Needs no device.
MemoryNeed memory_need(const Plan& plan);

/// A map left in device memory: box³ floats, complete when it is returned. It outlives its backend.
struct DeviceMap {
  std::shared_ptr<float> voxels;
  Convergence convergence{};
};

class GpuBackend : public Backend {
 public:
  /// The cudaStream_t on which insert_from_device() reads. Images must be ready in that stream's order.
  virtual std::uintptr_t stream() const = 0;
  /// Inserts images that lie back to back on this backend's device. Returns when they have been read.
  virtual void insert_from_device(std::span<const Particle> particles, PixelFormat format, const void* images) = 0;
  virtual DeviceMap finish_on_device(const FinishRequest& request) = 0;
};

/// Keeps its own copy of `plan`.
std::unique_ptr<GpuBackend> make_backend(const Plan& plan, const BackendOptions& options = {}, int device = 0);

/// For sums that do not fit on the device. They lie in host memory, and the device finishes them within
/// `options.memory_bytes`. It takes none of that before finish().
std::unique_ptr<Finisher> make_finisher(const Plan& plan, const BackendOptions& options, int device = 0);

/// Copies from a device's memory, for callers that have no CUDA of their own.
void copy_to_host(int device, const void* source, std::span<std::byte> destination);

}  // namespace recfourier::gpu
