#pragma once

// Short values that tell one job's input from another's.

#include <cstdint>
#include <vector>

#include "recfourier/engine/engine.hpp"

namespace recfourier::engine {

/// Of every particle's pose, CTF, weight, class and half, in order, and of the optics.
std::uint64_t table_digest(const Plan& plan, const Job& job);

/// Of every particle's place in its stack, and of the stack's size and time of change. Names do not count,
/// so the data can move.
std::uint64_t stacks_digest(const Job& job);

/// For each pair of sums, digests of the pose and pixels of a few particles. Those with the lowest digest of the pose
/// are chosen, so sets that share a fair part of their particles also share marks, and other sets share none.
std::vector<std::vector<std::int64_t>> particle_marks(const Plan& plan, const Job& job);

}  // namespace recfourier::engine
