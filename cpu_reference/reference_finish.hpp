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

/// One symmetry copy: a sample moves to rotation · q, and its value is multiplied by exp(-2πi qz rise / P).
struct Copy {
  Matrix3 rotation;
  double rise_voxels;
  double weight = 1;
};

/// Each of `operators`, in each unit of the helix.
std::vector<Copy> symmetry_copies(const Plan& plan, const std::vector<Matrix3>& operators);

/// The map of sums that cover the whole grid.
FinishedMap finish_sums(const Plan& plan, ExactSums sums, const FinishRequest& request);

}  // namespace recfourier::reference
