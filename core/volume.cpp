#include "recfourier/core/volume.hpp"

#include <algorithm>
#include <cmath>
#include <vector>

namespace recfourier {

Statistics statistics(const Volume& volume, int threads) {
  if (volume.voxels.empty()) return {};
  struct Partial {
    float low, high;
    double sum, squares;
  };
  std::vector<Partial> planes(volume.box);
  const std::size_t plane_voxels = volume.voxels.size() / volume.box;
  const double pivot = volume.voxels[0];  // Keeps the variance accurate under a large offset.
#pragma omp parallel for num_threads(threads)
  for (int z = 0; z < volume.box; ++z) {
    const float* plane = volume.voxels.data() + z * plane_voxels;
    float low = plane[0];
    float high = plane[0];
    double sum = 0;
    double squares = 0;
#pragma omp simd reduction(min : low) reduction(max : high) reduction(+ : sum, squares)
    for (std::size_t i = 0; i < plane_voxels; ++i) {
      low = plane[i] < low ? plane[i] : low;
      high = plane[i] > high ? plane[i] : high;
      const double offset = plane[i] - pivot;
      sum += offset;
      squares += offset * offset;
    }
    planes[z] = {low, high, sum, squares};
  }
  Partial all{planes[0].low, planes[0].high, 0, 0};
  for (const Partial& plane : planes) {
    all = {std::min(all.low, plane.low), std::max(all.high, plane.high), all.sum + plane.sum,
           all.squares + plane.squares};
  }
  const auto count = static_cast<double>(volume.voxels.size());
  const double mean = all.sum / count;
  return {all.low, all.high, pivot + mean, std::sqrt(std::max(0.0, all.squares / count - mean * mean))};
}

}  // namespace recfourier
