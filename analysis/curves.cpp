#include "analysis/curves.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>

namespace recfourier::analysis {

std::vector<double> correct_for_mask(std::span<const double> masked, std::span<const double> randomized,
                                     int randomized_from_shell) {
  std::vector<double> corrected(masked.begin(), masked.end());
  for (std::size_t shell = randomized_from_shell + kSpreadShells; shell < masked.size(); ++shell) {
    const double room = 1 - randomized[shell];
    corrected[shell] = room > 0 ? std::max((masked[shell] - randomized[shell]) / room, -1.0) : 0;
  }
  return corrected;
}

Line fit_line(std::span<const double> x, std::span<const double> y) {
  const auto count = static_cast<double>(x.size());
  const double mean_x = std::accumulate(x.begin(), x.end(), 0.0) / count;
  const double mean_y = std::accumulate(y.begin(), y.end(), 0.0) / count;
  double xx = 0;
  double xy = 0;
  double yy = 0;
  for (std::size_t i = 0; i < x.size(); ++i) {
    xx += (x[i] - mean_x) * (x[i] - mean_x);
    xy += (x[i] - mean_x) * (y[i] - mean_y);
    yy += (y[i] - mean_y) * (y[i] - mean_y);
  }
  return {xy / xx, mean_y - xy / xx * mean_x, yy > 0 ? xy / std::sqrt(xx * yy) : 0};
}

}  // namespace recfourier::analysis
