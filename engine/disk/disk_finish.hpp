#pragma once

#include <cstddef>

#include "engine/disk/scratch_total.hpp"
#include "recfourier/core/backend.hpp"

namespace recfourier::engine {

/// make_map() with every volume in a scratch file. It takes `memory_bytes` while it
/// works, and then the map's size. The result's bits do not depend on `threads`.
FinishedMap finish_on_disk(const Plan& plan, ScratchTotal& total, const FinishRequest& request,
                           std::size_t memory_bytes, int threads);

}  // namespace recfourier::engine
