#include "gpu/runtime/cufft_library.hpp"

#include <dlfcn.h>
#include <fmt/core.h>

#include "recfourier/core/error.hpp"

namespace recfourier::gpu {
namespace {

CufftCalls load() {
  const std::string name = fmt::format("libcufft.so.{}", CUFFT_VER_MAJOR);
  // It stays loaded: its kernels belong to CUDA's context, which lasts as long as the process.
  void* library = dlopen(name.c_str(), RTLD_LAZY);
  if (library == nullptr) library = dlopen(fmt::format("{}/{}", RECFOURIER_CUDA_LIBRARY_DIR, name).c_str(), RTLD_LAZY);
  if (library == nullptr) {
    throw Error(fmt::format("cuFFT could not be loaded ({}); install it, or add the folder of {} to LD_LIBRARY_PATH",
                            dlerror(), name));
  }
  const auto find = [&]<class Function>(Function& function, const char* symbol) {
    function = reinterpret_cast<Function>(dlsym(library, symbol));
    if (function == nullptr) throw Error(fmt::format("{} has no function {}", name, symbol));
  };
  CufftCalls calls{};
  find(calls.create, "cufftCreate");
  find(calls.destroy, "cufftDestroy");
  find(calls.set_auto_allocation, "cufftSetAutoAllocation");
  find(calls.make_plan, "cufftMakePlanMany64");
  find(calls.set_stream, "cufftSetStream");
  find(calls.set_work_area, "cufftSetWorkArea");
  find(calls.real_to_complex, "cufftExecR2C");
  find(calls.complex_to_complex, "cufftExecC2C");
  find(calls.complex_to_real, "cufftExecC2R");
  return calls;
}

}  // namespace

const CufftCalls& cufft() {
  static const CufftCalls calls = load();
  return calls;
}

}  // namespace recfourier::gpu
