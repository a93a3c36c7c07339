#include "recfourier/engine/gpu_cure.hpp"

#include <dlfcn.h>
#include <fmt/format.h>
#include <link.h>

#include <filesystem>
#include <string_view>

namespace recfourier::engine {
namespace {

namespace fs = std::filesystem;

// Parts of the backend's messages. tests/package/test_cures.py holds them against the real ones.
constexpr std::string_view kNotBuilt = "built without CUDA";
constexpr std::string_view kNoDriver = "no NVIDIA driver";
constexpr std::string_view kOldDriver = "which is older than this program's CUDA";
constexpr std::string_view kNoCufft = "cuFFT could not be loaded";

constexpr int kOldestCuda = 12;

/// CUDA 12 has cuFFT 11, and CUDA 13 has cuFFT 12.
int cufft_major(const Installation& installation) { return installation.cuda_major - 1; }

/// The program, or Python's module.
fs::path own_file() {
  Dl_info info{};
  link_map* object = nullptr;
  const bool found = dladdr1(&kOldestCuda, &info, reinterpret_cast<void**>(&object), RTLD_DL_LINKMAP) != 0;
  std::error_code ignored;
  return fs::canonical(found && object->l_name[0] != '\0' ? object->l_name : "/proc/self/exe", ignored);
}

bool is_inside_pipx(const fs::path& file) {
  std::error_code ignored;
  for (fs::path folder = file.parent_path(); folder.has_relative_path(); folder = folder.parent_path()) {
    if (fs::exists(folder / "pipx_metadata.json", ignored)) return true;
  }
  return false;
}

bool is_from_dpkg(const fs::path& file) {
  std::error_code ignored;
  return file.parent_path() == "/usr/bin" && fs::exists("/var/lib/dpkg/info/reconstruct-fourier.list", ignored);
}

std::string how_to_build_with_cuda(Route route) {
  switch (route) {
    case Route::source:
      return "Build it again with the CUDA toolkit's nvcc on the path, or run 'scripts/demo --conda', which fetches it";
    case Route::environment:
      return "Run 'scripts/demo --cuda 13', which fetches CUDA and builds it again";
    case Route::pip:
      return "Install it again with the CUDA toolkit's nvcc on the path, or install the wheel that 'scripts/wheel' "
             "makes";
    case Route::conda:
      return "Install the package that 'scripts/conda-package --cuda 13' makes";
    case Route::debian:
      return "Make the package again with the CUDA toolkit's nvcc on the path";
    case Route::wheel:
    case Route::pipx:
      break;
  }
  return "Install the wheel that 'scripts/wheel' makes";
}

std::string how_to_get_cuda_12(Route route) {
  switch (route) {
    case Route::source:
    case Route::environment:
      return "'scripts/demo --conda --cuda 12' builds it for drivers from 525 on";
    case Route::conda:
      return "'scripts/conda-package --cuda 12' makes a package for drivers from 525 on";
    case Route::pip:
    case Route::wheel:
    case Route::pipx:
    case Route::debian:
      break;
  }
  return "'scripts/wheel --cuda 12' makes a wheel for drivers from 525 on";
}

std::string how_to_get_cufft(const Installation& installation) {
  const bool old = installation.cuda_major == kOldestCuda;
  const std::string package =
      old ? "nvidia-cufft-cu12" : fmt::format("'nvidia-cufft=={}.*'", cufft_major(installation));
  const char* extra = old ? "cuda12" : "cuda";
  switch (installation.route) {
    case Route::wheel:
      return fmt::format("It comes with the extra recfourier[{}], or by: pip install {}", extra, package);
    case Route::pipx:
      return fmt::format("It comes with the extra recfourier[{}], or by: pipx inject recfourier {}", extra, package);
    case Route::conda:
      return fmt::format("It comes by: conda install -c conda-forge libcufft={}", cufft_major(installation));
    case Route::debian:
      return fmt::format("It comes from NVIDIA's repository by: apt install libcufft-{}-{}", installation.cuda_major,
                         installation.cuda_minor);
    case Route::environment:
      return "It belongs in the checkout's .conda/build: delete that folder and run 'scripts/demo --conda'";
    case Route::source:
    case Route::pip:
      break;
  }
  return fmt::format("It is part of the CUDA {} toolkit, which on a cluster is usually a module",
                     installation.cuda_major);
}

}  // namespace

Installation this_installation() {
  Installation found{Route::RECFOURIER_INSTALLATION, RECFOURIER_CUDA_MAJOR, RECFOURIER_CUDA_MINOR};
  if (found.route == Route::wheel && is_inside_pipx(own_file())) found.route = Route::pipx;
  if (found.route == Route::source && is_from_dpkg(own_file())) found.route = Route::debian;
  return found;
}

std::string with_cure(const std::string& problem, const Installation& installation) {
  const auto says = [&](std::string_view part) { return problem.find(part) != std::string::npos; };
  if (says(kNotBuilt)) return problem + ". " + how_to_build_with_cuda(installation.route);
  if (says(kNoCufft)) return problem + ". " + how_to_get_cufft(installation);
  if (says(kNoDriver)) return problem + ". On a cluster, run it in a job that has a GPU";
  if (says(kOldDriver) && installation.cuda_major > kOldestCuda) {
    return problem + ". " + how_to_get_cuda_12(installation.route);
  }
  return problem;
}

std::string cufft_outlook(const std::string& problem) {
  const Installation installation = this_installation();
  if (installation.cuda_major == 0 || problem.find(kNoDriver) == std::string::npos) return {};
  // The same two places as the backend's.
  const std::string name = fmt::format("libcufft.so.{}", cufft_major(installation));
  for (const std::string& file : {name, RECFOURIER_CUFFT_FOLDER "/" + name}) {
    void* library = dlopen(file.c_str(), RTLD_LAZY | RTLD_NODELETE);
    if (library == nullptr) continue;
    link_map* object = nullptr;
    const fs::path path = dlinfo(library, RTLD_DI_LINKMAP, static_cast<void*>(&object)) == 0 ? object->l_name : file;
    dlclose(library);
    return fmt::format("cuFFT: {}\n", path.lexically_normal().string());
  }
  return fmt::format("A GPU would also need cuFFT, and {} could not be loaded. {}\n", name,
                     how_to_get_cufft(installation));
}

}  // namespace recfourier::engine
