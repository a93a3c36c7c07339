#pragma once

#include <algorithm>
#include <vector>

namespace recfourier::analysis {

/// The upper one of an even number, and 0 of none.
template <class T>
T median(std::vector<T> values) {
  if (values.empty()) return 0;
  const auto middle = values.begin() + std::ssize(values) / 2;
  std::ranges::nth_element(values, middle);
  return *middle;
}

}  // namespace recfourier::analysis
