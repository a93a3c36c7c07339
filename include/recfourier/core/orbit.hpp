#pragma once

// Averaging the sums over the grid operators, one orbit at a time. The CPU and the GPU share it.

#include <cstddef>
#include <span>

#include "recfourier/core/grid.hpp"
#include "recfourier/core/symmetry.hpp"

namespace recfourier {

/// A group of signed permutations in a form that a kernel can take by value.
struct GridGroup {
  static constexpr int kMaxOrder = 48;
  int order;
  int rows[kMaxOrder][9];
};

inline GridGroup grid_group(std::span<const SignedPermutation> operators) {
  GridGroup group{};
  for (const SignedPermutation& g : operators) {
    for (int i = 0; i < 3; ++i) group.rows[group.order][3 * i + g.axis[i]] = g.sign[i];
    ++group.order;
  }
  return group;
}

/// Averages the orbit of k, with the Hermitian mates of its members, if k is the member that lies first in memory.
/// So calls for all voxels can run at once: each orbit has one owner. `num` holds pairs of floats.
RECFOURIER_SHARED void average_orbit(Grid grid, const GridGroup& group, int kx, int ky, int kz, float* num,
                                     float* den) {
  struct Member {
    std::size_t index;
    std::size_t mate;  ///< Of -k, which is stored too when kx = 0.
    float imaginary_sign;
  };
  const auto member = [&](int i) {
    const int* g = group.rows[i];
    const int x = g[0] * kx + g[1] * ky + g[2] * kz;
    const int y = g[3] * kx + g[4] * ky + g[5] * kz;
    const int z = g[6] * kx + g[7] * ky + g[8] * kz;
    const bool mirrored = x < 0 || (x == 0 && (z > 0 || (z == 0 && y > 0)));
    const int sign = mirrored ? -1 : 1;
    const std::size_t index = grid.index(sign * x, sign * y, sign * z);
    return Member{index, x == 0 ? grid.index(0, -sign * y, -sign * z) : index, static_cast<float>(sign)};
  };
  const std::size_t own = grid.index(kx, ky, kz);
  for (int i = 0; i < group.order; ++i) {
    if (member(i).index < own) return;
  }
  float re = 0;
  float im = 0;
  float weight = 0;
  for (int i = 0; i < group.order; ++i) {
    const Member m = member(i);
    // The two copies at kx = 0 differ only by rounding, unless --fast broke a tie.
    const bool paired = m.mate != m.index;
    re += num[2 * m.index] + num[2 * m.mate];
    im += m.imaginary_sign * (num[2 * m.index + 1] + (paired ? -1.0F : 1.0F) * num[2 * m.mate + 1]);
    weight += den[m.index] + den[m.mate];
  }
  const float share = 0.5F / static_cast<float>(group.order);
  for (int i = 0; i < group.order; ++i) {
    const Member m = member(i);
    num[2 * m.index] = num[2 * m.mate] = share * re;
    num[2 * m.mate + 1] = -m.imaginary_sign * share * im;
    num[2 * m.index + 1] = m.imaginary_sign * share * im;
    den[m.index] = den[m.mate] = share * weight;
  }
}

}  // namespace recfourier
