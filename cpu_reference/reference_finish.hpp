#pragma once

#include <complex>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier::reference {

/// One pair of sums in float64, in Grid's layout.
struct ExactSums {
  explicit ExactSums(std::size_t voxels) : num(voxels), den(voxels) {}
  std::vector<std::complex<double>> num;
  std::vector<double> den;
};

/// The map of sums that cover the whole grid.
FinishedMap finish_sums(const Plan& plan, ExactSums sums, const FinishRequest& request);

}  // namespace recfourier::reference
