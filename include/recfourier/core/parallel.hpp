#pragma once

#include <cstddef>
#include <functional>
#include <span>

namespace recfourier {

/// Calls task(index, worker) for every index below `count`, starting them in rising order. `worker` is below
/// `workers`, and no two tasks with the same one overlap. After an exception no more start, and that of the lowest
/// index comes out.
void parallel_for(int count, int workers, const std::function<void(int index, int worker)>& task);

inline constexpr std::size_t kPageBytes = 4096;
inline constexpr std::size_t kHugePageBytes = 512 * kPageBytes;

/// Takes the page faults of fresh memory now, by writing a zero every `step_bytes`. Each huge page goes to one worker,
/// since all that first reach one together would clear a copy of it.
void touch_pages(std::span<std::byte> zeros, int workers, std::size_t step_bytes = kPageBytes);

}  // namespace recfourier
