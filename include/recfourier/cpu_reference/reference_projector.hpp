#pragma once

#include <memory>

#include "recfourier/core/projector.hpp"

namespace recfourier::reference {

/// "Projection" in docs/method.md, in plain float64 on one thread. It exists to check the other projectors.
std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options = {});
/// The most memory that it takes.
std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options);

}  // namespace recfourier::reference
