#include "recfourier/metadata/parallel.hpp"

#include <algorithm>
#include <atomic>
#include <exception>
#include <mutex>
#include <thread>
#include <vector>

namespace recfourier::metadata {

void parallel_for(std::size_t count, int threads, const std::function<void(int worker, std::size_t i)>& task) {
  std::atomic<std::size_t> next = 0;
  std::mutex mutex;
  std::exception_ptr failure;
  std::size_t failed_at = count;
  const auto work = [&](int worker) {
    for (std::size_t i = next++; i < count; i = next++) {
      try {
        task(worker, i);
      } catch (...) {
        next = count;
        const std::lock_guard lock(mutex);
        if (i < failed_at) failure = std::current_exception();
        failed_at = std::min(failed_at, i);
      }
    }
  };
  {
    std::vector<std::jthread> helpers;
    for (int worker = 1; worker < threads && static_cast<std::size_t>(worker) < count; ++worker) {
      helpers.emplace_back(work, worker);
    }
    work(0);
  }
  if (failure) std::rethrow_exception(failure);
}

}  // namespace recfourier::metadata
