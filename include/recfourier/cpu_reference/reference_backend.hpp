#pragma once

#include <memory>

#include "recfourier/core/backend.hpp"

namespace recfourier::reference {

/// docs/method.md in plain float64 on one thread, with no shortcut. It exists to check the other backends.
std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options = {});
MemoryNeed memory_need(const Plan& plan);

}  // namespace recfourier::reference
