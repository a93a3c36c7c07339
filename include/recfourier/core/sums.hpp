#pragma once

#include <complex>
#include <span>

#include "recfourier/core/backend.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier {

inline constexpr std::size_t kVoxelBytes = sizeof(std::complex<float>) + sizeof(float);

/// Consecutive planes of one pair of sums, in someone else's memory.
struct Planes {
  PlaneRange range;
  std::span<std::complex<float>> num;
  std::span<float> den;
};

/// One whole pair of sums in host memory.
struct Sums {
  Sums() = default;
  explicit Sums(Grid layout) : grid(layout), num(layout.voxels()), den(layout.voxels()) {}

  Planes planes() { return {{0, grid.size}, num, den}; }

  Grid grid;
  HostArray<std::complex<float>> num;
  HostArray<float> den;
};

inline std::span<const float> as_floats(std::span<const std::complex<float>> values) {
  return {reinterpret_cast<const float*>(values.data()), 2 * values.size()};
}

/// to += from.
void add_floats(std::span<const float> from, float* to, int workers);

/// Replaces each voxel by the mean over its images under `operators`, a group. In place.
void symmetrize(Sums& sums, std::span<const SignedPermutation> operators, int threads);

/// A backend's pair of sums, symmetrized: the sums of docs/method.md.
Sums read_sums(Backend& backend, const Plan& plan, int sum, int threads);

/// Relative L2 differences. 0 where both are zero, and infinite where only `reference` is, or either is not finite.
struct SumsDifference {
  double num = 0;
  double den = 0;
};
SumsDifference difference(const Sums& sums, const Sums& reference);

}  // namespace recfourier
