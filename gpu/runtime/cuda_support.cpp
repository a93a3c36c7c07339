#include "gpu/runtime/cuda_support.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include <array>
#include <string_view>

#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::gpu {
namespace {

std::string place(const CallSite& where) {
  const std::string_view path = where.file;
  return fmt::format("{}:{}", path.substr(path.rfind('/') + 1), where.line);
}

/// The runtime cannot save or restore a context, and linking the driver would stop the program from starting
/// on a machine that has none. Both functions are null there.
struct DriverCalls {
  DriverCalls() {
    void* driver = dlopen("libcuda.so.1", RTLD_LAZY);  // Stays loaded, as the runtime keeps it too.
    if (driver == nullptr) return;
    get_context = reinterpret_cast<int (*)(void**)>(dlsym(driver, "cuCtxGetCurrent"));
    set_context = reinterpret_cast<int (*)(void*)>(dlsym(driver, "cuCtxSetCurrent"));
  }
  int (*get_context)(void**) = nullptr;
  int (*set_context)(void*) = nullptr;
};

const DriverCalls& driver_calls() {
  static const DriverCalls calls;
  return calls;
}

}  // namespace

void check(cudaError_t status, CallSite where) {
  if (status == cudaSuccess) return;
  cudaGetLastError();  // Clears it, so that the process can try again.
  throw Error(Subject::device, fmt::format("CUDA failed: {} ({} at {})", cudaGetErrorString(status),
                                           cudaGetErrorName(status), place(where)));
}

void check(cufftResult status, CallSite where) {
  if (status == CUFFT_SUCCESS) return;
  throw Error(Subject::device, fmt::format("cuFFT failed{} (code {} at {})",
                                           status == CUFFT_ALLOC_FAILED ? ": out of device memory" : "",
                                           static_cast<int>(status), place(where)));
}

DeviceScope::DeviceScope(int device, std::nothrow_t /*tag*/) noexcept {
  // It fails only before the driver has been started, and then there is no context.
  const auto get_context = driver_calls().get_context;
  if (get_context != nullptr && get_context(&previous_context_) != 0) previous_context_ = nullptr;
  status_ = cudaSetDevice(device);
}

DeviceScope::DeviceScope(int device) : DeviceScope(device, std::nothrow) { check(status_); }

DeviceScope::~DeviceScope() {
  const auto set_context = driver_calls().set_context;
  if (status_ == cudaSuccess && set_context != nullptr) set_context(previous_context_);
}

void* allocate_device(std::size_t bytes) {
  void* memory = nullptr;
  if (bytes == 0) return memory;
  const cudaError_t status = cudaMalloc(&memory, bytes);
  if (status == cudaErrorMemoryAllocation) {
    cudaGetLastError();
    std::size_t free_bytes = 0;
    std::size_t total_bytes = 0;
    check(cudaMemGetInfo(&free_bytes, &total_bytes));
    throw Error(Subject::device,
                fmt::format("out of device memory: {} more bytes were needed and {} are free; if other programs use "
                            "this GPU, leave them room with --max_memory",
                            bytes, free_bytes));
  }
  check(status);
  return memory;
}

HostArray<std::byte> touched_pages(std::size_t bytes, int threads) {
  HostArray<std::byte> pages(bytes);
  touch_pages(pages, threads);
  return pages;
}

PinnedBuffer::PinnedBuffer(HostArray<std::byte> pages) : pages_(std::move(pages)) {
  check(cudaHostRegister(pages_.data(), pages_.size(), cudaHostRegisterMapped));
  registration_.reset(pages_.data());
}

void* PinnedBuffer::mapped() const {
  void* address = nullptr;
  check(cudaHostGetDevicePointer(&address, data(), 0));
  return address;
}

std::size_t shared_bytes_per_multiprocessor() {
  int device = 0;
  int bytes = 0;
  check(cudaGetDevice(&device));
  check(cudaDeviceGetAttribute(&bytes, cudaDevAttrMaxSharedMemoryPerMultiprocessor, device));
  return bytes;
}

Stream::Stream() {
  cudaStream_t stream = nullptr;
  check(cudaStreamCreateWithFlags(&stream, cudaStreamNonBlocking));
  stream_.reset(stream);
}

Event::Event(unsigned flags) {
  cudaEvent_t event = nullptr;
  check(cudaEventCreateWithFlags(&event, flags));
  event_.reset(event);
}

bool Event::done() const {
  const cudaError_t status = cudaEventQuery(event_.get());
  if (status == cudaErrorNotReady) return false;
  check(status);
  return true;
}

double Event::seconds_since(const Event& start) const {
  float milliseconds = 0;
  check(cudaEventElapsedTime(&milliseconds, start.event_.get(), event_.get()));
  return milliseconds * 1e-3;
}

FftPlan::FftPlan() { check(calls_.create(&handle_)); }

FftPlan::FftPlan(const FftShape& shape, cudaStream_t stream) : FftPlan() {
  std::array sizes{shape.size, shape.size};
  std::array in{shape.size, shape.in.row_length};
  std::array out{shape.size, shape.out.row_length};
  check(calls_.set_auto_allocation(handle_, 0));
  check(calls_.make_plan(handle_, shape.rank, sizes.data(), in.data(), shape.in.stride, shape.in.distance, out.data(),
                         shape.out.stride, shape.out.distance, shape.type, shape.batch, &work_bytes_));
  check(calls_.set_stream(handle_, stream));
}

void FftPlan::use_work_area(void* area) const {
  if (work_bytes_ > 0) check(calls_.set_work_area(handle_, area));
}

}  // namespace recfourier::gpu
