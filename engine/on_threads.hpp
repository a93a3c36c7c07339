#pragma once

#include <cstddef>
#include <future>
#include <vector>

namespace recfourier::engine {

/// Calls work(i) for every i below `count` at once, the first on this thread. All have ended when it returns
/// or throws, and of several exceptions it passes on that of the lowest i.
template <class Work>
void on_threads(std::size_t count, const Work& work) {
  std::vector<std::future<void>> others;
  for (std::size_t i = 1; i < count; ++i) others.push_back(std::async(std::launch::async, [&work, i] { work(i); }));
  if (count > 0) work(std::size_t{0});
  for (auto& other : others) other.get();
}

}  // namespace recfourier::engine
