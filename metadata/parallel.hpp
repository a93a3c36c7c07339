#pragma once

#include <cstddef>
#include <functional>

namespace recfourier::metadata {

/// Runs task(worker, i) for every i below `count`, with worker below max(threads, 1). Each worker takes its tasks in
/// rising order. After a task throws no more are started, and the exception of the lowest i comes out.
void parallel_for(std::size_t count, int threads, const std::function<void(int worker, std::size_t i)>& task);

}  // namespace recfourier::metadata
