#pragma once

#include <functional>

#include "cpu/kernels.hpp"
#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {

/// add_regridded() of cpu_backend.hpp with the kernels chosen by the caller. `poll` may be empty.
void add_regridded(const Plan& plan, const Kernels& kernels, const Planes& from, const Planes& to, int workers,
                   const std::function<void()>& poll);

}  // namespace recfourier::cpu
