#pragma once

#include <functional>

namespace recfourier {

/// Calls task(index, worker) for every index below `count`, starting them in rising order. `worker` is below
/// `workers`, and no two tasks with the same one overlap. After an exception no more start, and that of the lowest
/// index comes out.
void parallel_for(int count, int workers, const std::function<void(int index, int worker)>& task);

}  // namespace recfourier
