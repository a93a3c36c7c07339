#include "recfourier/core/parallel.hpp"

#include <omp.h>

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>

namespace recfourier {

void parallel_for(int count, int workers, const std::function<void(int index, int worker)>& task) {
  std::atomic<int> next = 0;
  std::atomic<bool> failed = false;
  std::mutex failure_mutex;
  std::exception_ptr failure;
  int failed_index = count;
#pragma omp parallel num_threads(workers) if (count > 1)
  while (!failed) {
    const int index = next++;
    if (index >= count) break;
    try {
      task(index, omp_get_thread_num());
    } catch (...) {
      failed = true;
      const std::lock_guard lock(failure_mutex);
      if (index < failed_index) {
        failed_index = index;
        failure = std::current_exception();
      }
    }
  }
  if (failure) std::rethrow_exception(failure);
}

void touch_pages(std::span<std::byte> zeros, int workers, std::size_t step_bytes) {
  const auto count = static_cast<int>((zeros.size() + kHugePageBytes - 1) / kHugePageBytes);
  parallel_for(count, workers, [&](int page, int /*worker*/) {
    const std::size_t end = std::min((page + 1) * kHugePageBytes, zeros.size());
    for (std::size_t i = page * kHugePageBytes; i < end; i += step_bytes) zeros[i] = std::byte{0};
  });
}

}  // namespace recfourier
