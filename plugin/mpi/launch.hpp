#pragma once

#include <memory>

#include "recfourier/engine/ranks.hpp"

namespace recfourier::mpi {

/// The ranks that a launcher started together with this process, or else a process on its own, for which MPI is
/// neither loaded nor started. Throws Error if there are several ranks and they cannot be joined.
std::unique_ptr<engine::Ranks> join_ranks();

}  // namespace recfourier::mpi
