#pragma once

// Checked calls, and owners for what CUDA hands out. Their destructors need the device to be current.

#include <cuda_runtime.h>

#include <cstddef>
#include <memory>
#include <span>
#include <type_traits>

#include "gpu/runtime/cufft_library.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier::gpu {

/// In place of std::source_location, which Clang has only from release 15.
struct CallSite {
  static constexpr CallSite here(const char* path = __builtin_FILE(), int number = __builtin_LINE()) {
    return {path, number};
  }
  const char* file;
  int line;
};

/// Throw Error unless the call succeeded.
void check(cudaError_t status, CallSite where = CallSite::here());
void check(cufftResult status, CallSite where = CallSite::here());

/// Makes a device current on this thread, then puts back the context that the caller had, be it its own or none.
class DeviceScope {
 public:
  explicit DeviceScope(int device);
  /// For destructors: a device that has failed cannot be helped.
  DeviceScope(int device, std::nothrow_t) noexcept;
  DeviceScope(const DeviceScope&) = delete;
  DeviceScope& operator=(const DeviceScope&) = delete;
  ~DeviceScope();

 private:
  void* previous_context_ = nullptr;
  cudaError_t status_;
};

void* allocate_device(std::size_t bytes);

/// Uninitialised device memory.
template <class T>
class DeviceArray {
 public:
  DeviceArray() = default;
  explicit DeviceArray(std::size_t size) : data_(static_cast<T*>(allocate_device(size * sizeof(T)))), size_(size) {}

  T* data() const { return data_.get(); }
  std::size_t size() const { return data_ ? size_ : 0; }

  /// Grows to at least `size`, losing the contents. Freeing waits for the work that uses the old memory.
  void reserve(std::size_t size) {
    if (size <= this->size()) return;
    data_.reset();
    *this = DeviceArray(size);
  }
  void zero(cudaStream_t stream) {
    if (data_) check(cudaMemsetAsync(data(), 0, size_ * sizeof(T), stream));
  }
  /// `values` is pageable memory, which CUDA has staged when this returns.
  void assign(std::span<const T> values, cudaStream_t stream) {
    if (values.empty()) return;
    reserve(values.size());
    check(cudaMemcpyAsync(data(), values.data(), values.size_bytes(), cudaMemcpyHostToDevice, stream));
  }
  /// Copies the first `values.size()` elements out, and waits for them.
  void fetch(std::span<T> values, cudaStream_t stream) const {
    check(cudaMemcpyAsync(values.data(), data(), values.size_bytes(), cudaMemcpyDeviceToHost, stream));
    check(cudaStreamSynchronize(stream));
  }

 private:
  struct Free {
    void operator()(T* memory) const noexcept { cudaFree(memory); }
  };
  std::unique_ptr<T, Free> data_;
  std::size_t size_ = 0;
};

/// Fresh memory whose page faults `threads` have taken, so that whatever fills or pins it need not.
HostArray<std::byte> touched_pages(std::size_t bytes, int threads);

/// Page-locked host memory. It is made of huge pages where the system has them, which are quicker to pin.
class PinnedBuffer {
 public:
  explicit PinnedBuffer(HostArray<std::byte> pages);
  /// Touching the pages first keeps their faults outside the driver's lock.
  explicit PinnedBuffer(std::size_t bytes, int threads = 1) : PinnedBuffer(touched_pages(bytes, threads)) {}
  std::size_t bytes() const { return pages_.size(); }
  std::byte* data() const { return registration_.get(); }
  /// The same memory, for kernels.
  void* mapped() const;

 private:
  struct Unregister {
    void operator()(std::byte* memory) const noexcept { cudaHostUnregister(memory); }
  };
  HostArray<std::byte> pages_;
  std::unique_ptr<std::byte, Unregister> registration_;
};

/// Of the current device.
std::size_t shared_bytes_per_multiprocessor();
/// What a block may have of that without asking.
inline constexpr std::size_t kPlainSharedBytes = 48 << 10;

/// A stream that does not wait for the default one, which a host program may be using.
class Stream {
 public:
  Stream();
  cudaStream_t get() const { return stream_.get(); }
  void wait() const { check(cudaStreamSynchronize(get())); }

 private:
  struct Destroy {
    void operator()(cudaStream_t stream) const noexcept {
      cudaStreamSynchronize(stream);
      cudaStreamDestroy(stream);
    }
  };
  std::unique_ptr<std::remove_pointer_t<cudaStream_t>, Destroy> stream_;
};

/// One that was never recorded counts as done.
class Event {
 public:
  explicit Event(unsigned flags = cudaEventDisableTiming | cudaEventBlockingSync);
  void record(cudaStream_t stream) const { check(cudaEventRecord(event_.get(), stream)); }
  void wait() const { check(cudaEventSynchronize(event_.get())); }
  /// Later work in `stream` waits for it.
  void precede(cudaStream_t stream) const { check(cudaStreamWaitEvent(stream, event_.get(), 0)); }
  bool done() const;
  /// Both must have been made with cudaEventDefault, and be done.
  double seconds_since(const Event& start) const;

 private:
  struct Destroy {
    void operator()(cudaEvent_t event) const noexcept { cudaEventDestroy(event); }
  };
  std::unique_ptr<std::remove_pointer_t<cudaEvent_t>, Destroy> event_;
};

/// A batch of transforms of `size` points along each of `rank` axes.
struct FftShape {
  /// Where one side's data lies, in its own elements.
  struct Side {
    long long row_length;  ///< For rank 2.
    long long stride;      ///< Between the points of the last axis.
    long long distance;    ///< Between transforms.
  };
  cufftType type;
  int rank;
  long long size;
  long long batch;
  Side in;
  Side out;
};

/// A cuFFT plan that borrows its work area, so that plans can share one.
class FftPlan {
 public:
  FftPlan(const FftShape& shape, cudaStream_t stream);
  FftPlan(const FftPlan&) = delete;
  FftPlan& operator=(const FftPlan&) = delete;
  ~FftPlan() { calls_.destroy(handle_); }

  std::size_t work_bytes() const { return work_bytes_; }
  void use_work_area(void* area) const;
  void forward(float* in, float2* out) const { check(calls_.real_to_complex(handle_, in, out)); }
  void forward(float2* in, float2* out) const { check(calls_.complex_to_complex(handle_, in, out, CUFFT_FORWARD)); }
  void inverse(float2* in, float2* out) const { check(calls_.complex_to_complex(handle_, in, out, CUFFT_INVERSE)); }
  /// Overwrites `in`.
  void inverse(float2* in, float* out) const { check(calls_.complex_to_real(handle_, in, out)); }

 private:
  FftPlan();

  const CufftCalls& calls_ = cufft();
  cufftHandle handle_{};
  std::size_t work_bytes_ = 0;
};

template <class T>
constexpr T divide_up(T value, std::type_identity_t<T> step) {
  return (value + step - 1) / step;
}

}  // namespace recfourier::gpu
