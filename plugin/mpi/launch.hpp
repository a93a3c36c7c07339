#pragma once

#include <memory>
#include <string>

#include "recfourier/engine/ranks.hpp"

namespace recfourier::mpi {

/// The ranks that a launcher started together with this process, or else a process on its own, for which MPI is
/// neither loaded nor started. Throws Error if there are several ranks and they cannot be joined.
/// Ranks whose `output`, the name of the map, is not the same file are processes on their own too.
std::unique_ptr<engine::Ranks> join_ranks(const std::string& output);

}  // namespace recfourier::mpi
