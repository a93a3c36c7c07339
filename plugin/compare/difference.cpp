#include "plugin/compare/difference.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>
#include <vector>

#include "recfourier/core/parallel.hpp"

namespace recfourier {
namespace {

/// The two maps' means in a small cube, which leave little of their noise.
struct Cube {
  double map = 0;
  double reference = 0;
  double weight = 0;
};

std::vector<Cube> cubes_of(const Volume& map, const Volume& reference, const Volume* mask, int threads) {
  constexpr double kCubes = 3000;
  const int box = map.box;
  const double share = mask != nullptr ? statistics(*mask, threads).mean : std::numbers::pi / 6;
  const int step = std::max(static_cast<int>(std::lround(box * std::cbrt(share / kCubes))), 1);
  const int side = (box + step - 1) / step;
  const auto weight_at = [&](int x, int y, int z) -> double {
    if (mask != nullptr) return mask->at(x, y, z);
    const int centre = box / 2;
    const auto offset_sq = [&](int i) { return (i - centre) * (i - centre); };
    return offset_sq(x) + offset_sq(y) + offset_sq(z) <= centre * centre ? 1 : 0;
  };
  std::vector<std::vector<Cube>> layers(side);
  parallel_for(side, threads, [&](int layer, int /*worker*/) {
    std::vector<Cube> sums(std::size_t{1} * side * side);
    for (int z = layer * step; z < std::min((layer + 1) * step, box); ++z) {
      for (int y = 0; y < box; ++y) {
        for (int x = 0; x < box; ++x) {
          const double weight = weight_at(x, y, z);
          Cube& sum = sums[y / step * side + x / step];
          sum = {sum.map + weight * map.at(x, y, z), sum.reference + weight * reference.at(x, y, z),
                 sum.weight + weight};
        }
      }
    }
    for (const Cube& sum : sums) {
      if (sum.weight > 0) layers[layer].push_back({sum.map / sum.weight, sum.reference / sum.weight, sum.weight});
    }
  });
  std::vector<Cube> cubes;
  for (const std::vector<Cube>& layer : layers) cubes.insert(cubes.end(), layer.begin(), layer.end());
  return cubes;
}

/// `of` gives a cube's value and a factor for its weight. Cubes whose factor is not above 0 do not count.
template <class Of>
double weighted_median(const std::vector<Cube>& cubes, double if_none, Of of) {
  std::vector<std::pair<double, double>> values;
  double remaining = 0;
  for (const Cube& cube : cubes) {
    const auto [value, factor] = of(cube);
    if (factor > 0) remaining += values.emplace_back(value, factor * cube.weight).second / 2;
  }
  std::ranges::sort(values);
  for (const auto& [value, weight] : values) {
    remaining -= weight;
    if (remaining <= 0) return value;
  }
  return if_none;
}

}  // namespace

Difference scaled_difference(const Volume& map, const Volume& reference, const Volume* mask, int threads) {
  const std::vector<Cube> cubes = cubes_of(map, reference, mask, threads);
  // The line turns about the maps' usual levels, mostly the solvent's. Its slope is the median of the cubes' ratios.
  const double level = weighted_median(cubes, 0, [](const Cube& cube) { return std::pair(cube.reference, 1.0); });
  double map_level = weighted_median(cubes, 0, [](const Cube& cube) { return std::pair(cube.map, 1.0); });
  double covariance = 0;
  for (const Cube& cube : cubes) covariance += cube.weight * (cube.map - map_level) * (cube.reference - level);
  const double sign = covariance < 0 ? -1 : 1;
  double scale = 1;
  for (int round = 0; round < 4; ++round) {
    scale = weighted_median(cubes, 1, [&](const Cube& cube) {
      const double product = (cube.map - map_level) * (cube.reference - level);
      return std::pair(product == 0 ? 0 : (cube.map - map_level) / (cube.reference - level), sign * product);
    });
    map_level = weighted_median(
        cubes, 0, [&](const Cube& cube) { return std::pair(cube.map - scale * (cube.reference - level), 1.0); });
  }

  Difference difference{scale, map_level - scale * level, Volume(map.box, map.voxel_angstrom)};
  const std::size_t plane = map.voxels.size() / map.box;
  parallel_for(map.box, threads, [&](int z, int /*worker*/) {
    for (std::size_t i = z * plane; i < (z + 1) * plane; ++i) {
      difference.volume.voxels[i] = static_cast<float>(map.voxels[i] - scale * reference.voxels[i] - difference.offset);
    }
  });
  return difference;
}

}  // namespace recfourier
