#pragma once

// Which of two readings fits better at fine resolution, where the signs of aberrations and of curvature show.

#include <cstddef>
#include <vector>

#include "recfourier/analysis/trial/reading.hpp"
#include "recfourier/analysis/trial/sample.hpp"
#include "recfourier/core/observer.hpp"

namespace recfourier::trial {

/// How much more the halves share under one reading than under another, as a fraction of the larger of the two.
struct Lead {
  double value = 0;
  double error = 1;
  std::size_t images = 0;

  bool is_clear() const { return value > 3 * error || value < -3 * error; }
};

/// Of `first` over `second`. It reads the entries until one leads, or neither can by enough to matter.
Lead compare_finely(const Plan& plan, std::vector<Entry> entries, const ReadImage& read, const Reading& first,
                    const Reading& second, int threads, Observer& observer);

}  // namespace recfourier::trial
