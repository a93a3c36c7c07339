#pragma once

// What to do when no GPU is usable. The backend knows the cause, but the cure depends on how the program was installed.

#include <cstdint>
#include <string>

namespace recfourier::engine {

enum class Route : std::uint8_t {
  source,       ///< CMake, with the system's libraries.
  environment,  ///< The scripts, with their environment from conda-forge.
  pip,          ///< pip, from source.
  wheel,        ///< The wheel that stands alone, by pip.
  pipx,         ///< The same by pipx.
  conda,        ///< The conda package.
  debian,       ///< The Debian package.
};

struct Installation {
  Route route = Route::source;
  int cuda_major = 0;  ///< 0 without CUDA.
  int cuda_minor = 0;
};

Installation this_installation();

/// `problem`, as the GPU backend words it, and then its cure if one is known.
std::string with_cure(const std::string& problem, const Installation& installation = this_installation());

/// Without a driver the backend does not get as far as cuFFT. This tries it, so that a login node shows whether a job
/// would find it. Returns a line, or nothing after any other `problem`.
std::string cufft_outlook(const std::string& problem);

}  // namespace recfourier::engine
