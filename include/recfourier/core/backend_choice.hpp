#pragma once

#include <array>
#include <cstddef>
#include <string_view>

namespace recfourier {

enum class BackendChoice { automatic, gpu, cpu, reference };

/// The words of --backend, in the order of the enumerators.
inline constexpr std::array<std::string_view, 4> kBackendNames{"auto", "gpu", "cpu", "reference"};

constexpr std::string_view name_of(BackendChoice choice) { return kBackendNames.at(static_cast<std::size_t>(choice)); }

constexpr bool may_use_gpu(BackendChoice choice) {
  return choice == BackendChoice::automatic || choice == BackendChoice::gpu;
}

}  // namespace recfourier
