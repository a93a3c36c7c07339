#pragma once

#include <memory>

#include "recfourier/core/projector.hpp"

namespace recfourier::cpu {

/// The threaded, vectorised float32 projector. It keeps its own copy of `plan`.
std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options = {});
/// The most memory that it takes.
std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options);

}  // namespace recfourier::cpu
