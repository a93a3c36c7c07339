#pragma once

#include <memory>

#include "recfourier/engine/ranks.hpp"

namespace recfourier::mpi {

/// Loads and starts MPI. Throws Error with the cause if that cannot be done, as in a build without MPI.
std::unique_ptr<engine::Ranks> start_mpi();

}  // namespace recfourier::mpi
