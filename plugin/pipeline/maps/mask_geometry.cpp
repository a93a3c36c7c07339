#include "plugin/pipeline/maps/mask_geometry.hpp"

#include <algorithm>
#include <array>
#include <cmath>
#include <vector>

#include "recfourier/core/parallel.hpp"

namespace recfourier {

Volume resampled_mask(const Volume& mask, int box, const Vector3& centre_angstrom, int threads) {
  struct Tap {
    int index;
    float weight;
  };
  const double step = 1.0 * mask.box / box;
  std::array<std::vector<std::array<Tap, 2>>, 3> taps;
  for (int axis = 0; axis < 3; ++axis) {
    const int middle = mask.box / 2;
    const double offset = middle + centre_angstrom[axis] / mask.voxel_angstrom;
    for (int i = -box / 2; i < box - box / 2; ++i) {
      const double at = offset + i * step;
      const auto tap = [&](double index) {
        if (index < 0 || index >= mask.box) return Tap{0, 0};
        return Tap{static_cast<int>(index), static_cast<float>(1 - std::abs(at - index))};
      };
      taps.at(axis).push_back({tap(std::floor(at)), tap(std::floor(at) + 1)});
    }
  }
  Volume result(box, mask.voxel_angstrom * step);
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) {
      for (int x = 0; x < box; ++x) {
        float value = 0;
        for (const Tap& c : taps[2][z]) {
          for (const Tap& b : taps[1][y]) {
            for (const Tap& a : taps[0][x])
              value += a.weight * b.weight * c.weight * mask.at(a.index, b.index, c.index);
          }
        }
        result.at(x, y, z) = std::min(value, 1.0F);
      }
    }
  });
  return result;
}

Vector3 centre_of_mass_voxels(const Volume& mask) {
  const int centre = mask.box / 2;
  Vector3 moment{};
  double mass = 0;
  for (int z = 0; z < mask.box; ++z) {
    for (int y = 0; y < mask.box; ++y) {
      for (int x = 0; x < mask.box; ++x) {
        const double value = mask.at(x, y, z);
        moment = {moment[0] + value * (x - centre), moment[1] + value * (y - centre), moment[2] + value * (z - centre)};
        mass += value;
      }
    }
  }
  return {moment[0] / mass, moment[1] / mass, moment[2] / mass};
}

}  // namespace recfourier
