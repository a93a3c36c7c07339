#pragma once

// The last resort when host memory cannot hold the sums: they are added up and finished in scratch files,
// and only the map itself has to fit in memory.

#include <memory>
#include <string>

#include "recfourier/core/backend.hpp"

namespace recfourier::engine {

/// `plan` must outlive it.
std::unique_ptr<Finisher> make_disk_finisher(const Plan& plan, const BackendOptions& options);

/// The least BackendOptions::memory_bytes that it works with, and the most that it gains from.
std::size_t least_disk_finisher_bytes(const Plan& plan);
std::size_t good_disk_finisher_bytes(const Plan& plan);

/// Returns how much scratch space it takes and where, as text. Throws Error if there is not that much.
std::string check_scratch_space(const Plan& plan, int sum_count);

}  // namespace recfourier::engine
