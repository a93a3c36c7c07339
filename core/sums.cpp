#include "recfourier/core/sums.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

#include "recfourier/core/orbit.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier {
namespace {

template <class T>
double relative_difference(const HostArray<T>& values, const HostArray<T>& reference) {
  const auto norm_sq = [](T value) { return std::norm(std::complex<double>(value)); };
  constexpr double kInfinity = std::numeric_limits<double>::infinity();
  if (values.size() != reference.size()) return kInfinity;
  double error_sq = 0;
  double total_sq = 0;
  for (std::size_t i = 0; i < values.size(); ++i) {
    error_sq += norm_sq(values[i] - reference[i]);
    total_sq += norm_sq(reference[i]);
  }
  if (!std::isfinite(error_sq)) return kInfinity;
  return error_sq == 0 ? 0 : std::sqrt(error_sq / total_sq);
}

}  // namespace

void add_floats(std::span<const float> from, float* to, int workers) {
  constexpr std::size_t kPiece = std::size_t{1} << 17;
  parallel_for(static_cast<int>((from.size() + kPiece - 1) / kPiece), workers, [&](int piece, int /*worker*/) {
    const std::size_t end = std::min(from.size(), (piece + 1) * kPiece);
    for (std::size_t i = piece * kPiece; i < end; ++i) to[i] += from[i];
  });
}

void symmetrize(Sums& sums, std::span<const SignedPermutation> operators, int threads) {
  if (operators.size() < 2) return;
  const GridGroup group = grid_group(operators);
  const Grid grid = sums.grid;
  const int reach = grid.reach();
  auto* num = reinterpret_cast<float*>(sums.num.data());
#pragma omp parallel for schedule(dynamic) num_threads(threads)
  for (int kz = -reach; kz <= reach; ++kz) {
    for (int ky = -reach; ky <= reach; ++ky) {
      for (int kx = 0; kx <= reach; ++kx) average_orbit(grid, group, kx, ky, kz, num, sums.den.data());
    }
  }
}

Sums read_sums(Backend& backend, const Plan& plan, int sum, int threads) {
  Sums sums(plan.grid());
  backend.read_planes(sum, {0, sums.grid.size}, sums.num, sums.den);
  symmetrize(sums, plan.symmetry().grid_operators, threads);
  return sums;
}

SumsDifference difference(const Sums& sums, const Sums& reference) {
  return {relative_difference(sums.num, reference.num), relative_difference(sums.den, reference.den)};
}

}  // namespace recfourier
