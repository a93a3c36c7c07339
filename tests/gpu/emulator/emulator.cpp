#include <cuda_runtime.h>
#include <cufft.h>

#include <boost/context/fiber.hpp>
#include <cstdlib>
#include <map>
#include <mutex>
#include <vector>

#include "gpu/runtime/cufft_library.hpp"
#include "recfourier/core/fft.hpp"

namespace emulator {
namespace {

namespace context = boost::context;

/// Stacks are kept between blocks, since a block needs hundreds for a moment.
struct StackPool {
  static constexpr std::size_t kBytes = 64 << 10;
  static std::vector<std::unique_ptr<char[]>>& spare() {
    static thread_local std::vector<std::unique_ptr<char[]>> stacks;
    return stacks;
  }
  static context::stack_context allocate() {
    if (spare().empty()) spare().push_back(std::make_unique<char[]>(kBytes));
    context::stack_context stack;
    stack.size = kBytes;
    stack.sp = spare().back().release() + kBytes;
    spare().pop_back();
    return stack;
  }
  static void deallocate(const context::stack_context& stack) {
    spare().emplace_back(static_cast<char*>(stack.sp) - kBytes);
  }
};

struct Block {
  context::fiber* scheduler = nullptr;
  std::vector<char> votes;  ///< Two for each thread: a warp's first lane votes again before its last has counted.
  std::vector<unsigned> rounds;
  unsigned arrivals = 0;
};
thread_local Block block;

void run_block(const std::function<void()>& kernel) {
  const unsigned count = blockDim.x * blockDim.y;
  block.votes.assign(std::size_t{2} * count, 0);
  block.rounds.assign(count, 0);
  block.arrivals = 0;
  // One fiber runs thread after thread until one meets a barrier, and only then is another made.
  unsigned next = 0;
  std::vector<context::fiber> waiting;
  while (next < count) {
    context::fiber fiber(std::allocator_arg, StackPool{}, [&](context::fiber&& scheduler) {
      for (; next < count;) {
        block.scheduler = &scheduler;
        threadIdx = dim3(next % blockDim.x, next / blockDim.x);
        ++next;
        kernel();
      }
      return std::move(scheduler);
    });
    waiting.push_back(std::move(fiber).resume());
  }
  while (std::erase_if(waiting, [](const context::fiber& fiber) { return !fiber; }), !waiting.empty()) {
    for (context::fiber& fiber : waiting) fiber = std::move(fiber).resume();
  }
}

std::mutex memory_mutex;
std::map<void*, std::size_t> allocations;

}  // namespace

Machine& machine() {
  static Machine instance;
  return instance;
}

void yield() {
  const dim3 own_index = threadIdx;
  context::fiber* scheduler = block.scheduler;
  *scheduler = std::move(*scheduler).resume();
  block.scheduler = scheduler;
  threadIdx = own_index;
}

void meet() {
  const unsigned count = blockDim.x * blockDim.y;
  const unsigned complete = (block.arrivals++ / count + 1) * count;
  while (block.arrivals < complete) yield();
}

unsigned ballot(bool vote) {
  const unsigned thread = threadIdx.y * blockDim.x + threadIdx.x;
  const unsigned round = block.rounds[thread]++ % 2;
  block.votes[2 * thread + round] = static_cast<char>(vote);
  yield();
  unsigned mask = 0;
  for (unsigned lane = 0; lane < 32; ++lane) {
    if (block.votes[2 * (thread / 32 * 32 + lane) + round] != 0) mask |= 1U << lane;
  }
  return mask;
}

bool run_grid(dim3 blocks, dim3 threads, const std::function<void()>& kernel) {
  if (machine().launches_until_failure-- == 0) return false;
  if (blocks.x == 0 || blocks.y == 0 || blocks.y > 65535 || threads.x * threads.y > 1024) return false;
  gridDim = blocks;
  blockDim = threads;
  for (unsigned y = 0; y < blocks.y; ++y) {
    for (unsigned x = 0; x < blocks.x; ++x) {
      blockIdx = dim3(x, y);
      run_block(kernel);
    }
  }
  return true;
}

}  // namespace emulator

using emulator::machine;

const char* cudaGetErrorString(cudaError_t status) {
  return status == cudaErrorNoKernelImageForDevice ? "no kernel image is available" : "an emulated failure";
}

cudaError_t cudaGetDeviceCount(int* count) {
  if (machine().driver_version < CUDART_VERSION) return cudaErrorInsufficientDriver;
  *count = machine().device_count;
  return *count == 0 ? cudaErrorNoDevice : cudaSuccess;
}

cudaError_t cudaDriverGetVersion(int* version) {
  *version = machine().driver_version;
  return cudaSuccess;
}

cudaError_t cudaGetDeviceProperties(cudaDeviceProp* properties, int /*device*/) {
  *properties = {"Emulated GPU", 6, 1, machine().total_bytes, {"emulated"}};
  return cudaSuccess;
}

cudaError_t cudaMemGetInfo(std::size_t* free_bytes, std::size_t* total_bytes) {
  const std::scoped_lock lock(emulator::memory_mutex);
  *total_bytes = machine().total_bytes;
  *free_bytes = machine().total_bytes - machine().used_bytes;
  return cudaSuccess;
}

cudaError_t cudaMalloc(void** memory, std::size_t bytes) {
  const std::scoped_lock lock(emulator::memory_mutex);
  if (machine().used_bytes + bytes > machine().total_bytes || posix_memalign(memory, 256, bytes) != 0) {
    return cudaErrorMemoryAllocation;
  }
  std::memset(*memory, 0xFF, bytes);
  emulator::allocations[*memory] = bytes;
  machine().used_bytes += bytes;
  machine().peak_bytes = std::max(machine().peak_bytes, machine().used_bytes);
  return cudaSuccess;
}

cudaError_t cudaFree(void* memory) {
  const std::scoped_lock lock(emulator::memory_mutex);
  machine().used_bytes -= emulator::allocations.extract(memory).mapped();
  std::free(memory);
  return cudaSuccess;
}

struct EmulatedFft {
  std::vector<fftwf_iodim64> axes;
  fftwf_iodim64 batch;

  /// FFTW plans for given arrays, so each call makes its own plan.
  template <class Planner, class In, class Out, class... More>
  cufftResult run(Planner planner, In* in, Out* out, More... more) const {
    const int rank = static_cast<int>(axes.size());
    fftwf_execute(recfourier::make_fft_plan([&] {
                    return planner(rank, axes.data(), 1, &batch, in, out, more..., FFTW_ESTIMATE);
                  }).get());
    return CUFFT_SUCCESS;
  }
};

cufftResult cufftCreate(cufftHandle* plan) {
  *plan = new EmulatedFft{};
  return CUFFT_SUCCESS;
}

cufftResult cufftDestroy(cufftHandle plan) {
  delete plan;
  return CUFFT_SUCCESS;
}

cufftResult cufftMakePlanMany64(cufftHandle plan, int rank, long long* sizes, long long* in_embed, long long in_stride,
                                long long in_distance, long long* out_embed, long long out_stride,
                                long long out_distance, cufftType /*type*/, long long batch, std::size_t* work_bytes) {
  if (rank == 2) plan->axes.push_back({sizes[0], in_embed[1] * in_stride, out_embed[1] * out_stride});
  plan->axes.push_back({sizes[rank - 1], in_stride, out_stride});
  plan->batch = {batch, in_distance, out_distance};
  *work_bytes = 0;
  return CUFFT_SUCCESS;
}

cufftResult cufftExecR2C(cufftHandle plan, float* in, float2* out) {
  return plan->run(fftwf_plan_guru64_dft_r2c, in, reinterpret_cast<fftwf_complex*>(out));
}

cufftResult cufftExecC2R(cufftHandle plan, float2* in, float* out) {
  return plan->run(fftwf_plan_guru64_dft_c2r, reinterpret_cast<fftwf_complex*>(in), out);
}

cufftResult cufftExecC2C(cufftHandle plan, float2* in, float2* out, int direction) {
  return plan->run(fftwf_plan_guru64_dft, reinterpret_cast<fftwf_complex*>(in), reinterpret_cast<fftwf_complex*>(out),
                   direction);
}

const recfourier::gpu::CufftCalls& recfourier::gpu::cufft() {
  static constexpr CufftCalls kCalls{cufftCreate,         cufftDestroy,   cufftSetAutoAllocation,
                                     cufftMakePlanMany64, cufftSetStream, cufftSetWorkArea,
                                     cufftExecR2C,        cufftExecC2C,   cufftExecC2R};
  return kCalls;
}
