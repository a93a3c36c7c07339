#pragma once

// How well the low frequencies of a pair of sums agree with themselves when they are turned.

#include <complex>
#include <span>
#include <vector>

#include "recfourier/core/backend.hpp"

namespace recfourier {

struct Score {
  double value = 0;
  double variance = 1;  ///< That of the value on noise. 1 if no frequency could be compared.
};

class SelfCorrelation {
 public:
  /// What a round particle would give is taken out: the mean of each shell or, `by_ring`, of each ring about z.
  SelfCorrelation(const Plan& plan, Finisher& holder, std::span<const int> sums, bool by_ring);

  Score score(const Matrix3& turn) const;

 private:
  struct Voxel {
    std::complex<float> value;
    float weight = 0;
    float full_power = 0;  ///< |num / den|², before the mean is taken out.
  };

  void add_pair(Grid grid, Finisher& holder, int sum);
  void remove_means(bool by_ring);
  /// Calls `visit(x, y, z)` for every `stride`-th frequency with x >= 0 inside the radius.
  template <class Visit>
  void for_each(int stride, const Visit& visit) const;
  Voxel at(int x, int y, int z) const;

  double padding_;
  int radius_;
  Grid layout_;
  std::vector<Voxel> voxels_;
};

}  // namespace recfourier
