#pragma once

// The part of CUDA that gpu/ uses, on the CPU. Device memory is host memory, every call is done when it returns,
// and a block's threads take turns between barriers.

#include <algorithm>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <functional>

#define CUDART_VERSION 13000
#define __host__
#define __device__
#define __global__
#define __grid_constant__
#define __shared__ thread_local
#define __launch_bounds__(...)

struct alignas(8) float2 {
  float x, y;
};

struct alignas(8) uint2 {
  unsigned x, y;
};

struct dim3 {
  constexpr dim3(unsigned first = 1, unsigned second = 1) : x(first), y(second) {}
  unsigned x, y;
};

namespace emulator {

/// What the emulated machine has. A test changes it to stand for another machine.
struct Machine {
  int driver_version = CUDART_VERSION;
  int device_count = 1;
  bool has_kernels = true;
  std::size_t total_bytes = std::size_t{8} << 30;
  int shared_bytes = 228 << 10;  ///< Of a multiprocessor.
  std::size_t used_bytes = 0;
  std::size_t peak_bytes = 0;
  long launches_until_failure = -1;
};
Machine& machine();

/// Lets the block's other threads run up to their own next wait. That is a barrier for a warp in step.
void yield();
/// Waits for every thread of the block.
void meet();
unsigned ballot(bool vote);
/// False if the launch is to fail.
bool run_grid(dim3 blocks, dim3 threads, const std::function<void()>& kernel);

}  // namespace emulator

inline thread_local dim3 threadIdx, blockIdx, blockDim, gridDim;

using std::isfinite, std::max, std::min;
inline void __syncthreads() { emulator::meet(); }
inline void __syncwarp() { emulator::yield(); }
inline unsigned __ballot_sync(unsigned /*mask*/, bool vote) { return emulator::ballot(vote); }
inline int __ffs(int bits) { return __builtin_ffs(bits); }
inline float __fadd_rn(float a, float b) { return a + b; }
inline float __fdividef(float a, float b) { return a / b; }
inline int __float2int_rn(float x) { return static_cast<int>(std::rint(x)); }
inline int __float2int_ru(float x) { return static_cast<int>(std::ceil(x)); }
inline int __float2int_rd(float x) { return static_cast<int>(std::floor(x)); }
inline int __float_as_int(float x) { return std::bit_cast<int>(x); }
inline unsigned __float_as_uint(float x) { return std::bit_cast<unsigned>(x); }
inline unsigned __funnelshift_l(unsigned low, unsigned high, unsigned shift) {
  return high << shift | low >> (32 - shift);
}
inline float __uint_as_float(unsigned bits) { return std::bit_cast<float>(bits); }
inline void atomicMin(unsigned* place, unsigned value) { *place = std::min(*place, value); }
inline unsigned __byte_perm(unsigned low, unsigned high, unsigned selector) {
  const std::uint64_t bytes = std::uint64_t{high} << 32 | low;
  unsigned result = 0;
  for (int i = 0; i < 4; ++i) result |= static_cast<unsigned>(bytes >> 8 * (selector >> 4 * i & 7) & 0xFF) << 8 * i;
  return result;
}
template <class T>
T __ldg(const T* place) {
  return *place;
}
template <class T>
void __stcs(T* place, T value) {
  *place = value;
}

enum cudaError_t {
  cudaSuccess,
  cudaErrorMemoryAllocation,
  cudaErrorInsufficientDriver,
  cudaErrorNoDevice,
  cudaErrorNotReady,
  cudaErrorNoKernelImageForDevice,
  cudaErrorLaunchFailure,
};
enum cudaMemcpyKind { cudaMemcpyHostToDevice, cudaMemcpyDeviceToHost, cudaMemcpyDefault };
inline constexpr unsigned cudaEventDefault = 0, cudaEventBlockingSync = 1, cudaEventDisableTiming = 2;
inline constexpr unsigned cudaStreamNonBlocking = 1, cudaHostRegisterMapped = 2;
using cudaStream_t = struct EmulatedStream*;
using cudaEvent_t = struct EmulatedEvent*;
struct cudaFuncAttributes {};
struct cudaUUID_t {
  char bytes[16];  // NOLINT(modernize-avoid-c-arrays): as CUDA has it.
};
struct cudaDeviceProp {
  const char* name;
  int major, minor;
  std::size_t totalGlobalMem;
  cudaUUID_t uuid;
};
struct cudaLaunchConfig_t {
  dim3 gridDim, blockDim;
  std::size_t dynamicSmemBytes;
  cudaStream_t stream;
};

const char* cudaGetErrorString(cudaError_t status);
cudaError_t cudaGetDeviceCount(int* count);
cudaError_t cudaDriverGetVersion(int* version);
cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int device);
cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes);
/// Fills the memory with NaN, to show a read of what was never written.
cudaError_t cudaMalloc(void** memory, std::size_t bytes);
cudaError_t cudaFree(void* memory);

inline const char* cudaGetErrorName(cudaError_t /*status*/) { return "emulated"; }
inline cudaError_t cudaMemcpy(void* to, const void* from, std::size_t bytes, cudaMemcpyKind /*kind*/) {
  std::memcpy(to, from, bytes);
  return cudaSuccess;
}
inline cudaError_t cudaMemcpyAsync(void* to, const void* from, std::size_t bytes, cudaMemcpyKind kind,
                                   cudaStream_t /*stream*/) {
  return cudaMemcpy(to, from, bytes, kind);
}
enum cudaFuncAttribute { cudaFuncAttributeMaxDynamicSharedMemorySize };
enum cudaDeviceAttr { cudaDevAttrMaxSharedMemoryPerMultiprocessor };
inline cudaError_t cudaDeviceGetAttribute(int* value, cudaDeviceAttr /*attribute*/, int /*device*/) {
  *value = emulator::machine().shared_bytes;
  return cudaSuccess;
}
inline cudaError_t cudaHostGetDevicePointer(void** on_device, void* on_host, unsigned /*flags*/) {
  *on_device = on_host;
  return cudaSuccess;
}
inline cudaError_t cudaMemsetAsync(void* to, int value, std::size_t bytes, cudaStream_t /*stream*/) {
  std::memset(to, value, bytes);
  return cudaSuccess;
}
template <class Kernel>
cudaError_t cudaFuncGetAttributes(cudaFuncAttributes* /*attributes*/, Kernel /*kernel*/) {
  return emulator::machine().has_kernels ? cudaSuccess : cudaErrorNoKernelImageForDevice;
}
template <class Kernel, class... Arguments>
cudaError_t cudaLaunchKernelEx(const cudaLaunchConfig_t* config, Kernel kernel, const Arguments&... arguments) {
  return emulator::run_grid(config->gridDim, config->blockDim, [&] { kernel(arguments...); }) ? cudaSuccess
                                                                                              : cudaErrorLaunchFailure;
}

// Where everything is done at once, these have nothing to do.
inline constexpr auto kNothingToDo = [](auto... /*arguments*/) { return cudaSuccess; };
inline constexpr auto cudaFuncSetAttribute = kNothingToDo, cudaGetLastError = kNothingToDo,
                      cudaGetDevice = kNothingToDo, cudaDeviceSynchronize = kNothingToDo,
                      cudaDeviceReset = kNothingToDo, cudaSetDevice = kNothingToDo, cudaHostRegister = kNothingToDo,
                      cudaHostUnregister = kNothingToDo, cudaStreamCreateWithFlags = kNothingToDo,
                      cudaStreamSynchronize = kNothingToDo, cudaStreamDestroy = kNothingToDo,
                      cudaStreamWaitEvent = kNothingToDo, cudaEventCreateWithFlags = kNothingToDo,
                      cudaEventRecord = kNothingToDo, cudaEventSynchronize = kNothingToDo,
                      cudaEventQuery = kNothingToDo, cudaEventElapsedTime = kNothingToDo,
                      cudaEventDestroy = kNothingToDo;
