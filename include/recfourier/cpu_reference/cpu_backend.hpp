#pragma once

#include <memory>

#include "recfourier/core/backend.hpp"

namespace recfourier::cpu {

/// The threaded, vectorised float32 backend. It keeps its own copy of `plan`.
std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options = {});
MemoryNeed memory_need(const Plan& plan, int threads);

}  // namespace recfourier::cpu
