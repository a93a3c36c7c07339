#pragma once

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/analysis/trial/reading.hpp"
#include "recfourier/analysis/trial/sample.hpp"

namespace recfourier::trial {

/// Σ c X and Σ c² of the coefficients that are nearest to one voxel.
struct Sum {
  float re = 0;
  float im = 0;
  float weight = 0;
};
using Sums = std::array<Sum, 2>;  ///< Of the two halves.

/// Re(num₁ conj num₂) / (den₁ + den₂), whose mean is 0 for noise. It is 0 unless both halves reach the voxel.
inline float shared_term(const Sums& sums) {
  const auto& [a, b] = sums;
  return (a.re * b.re + a.im * b.im) / (a.weight + b.weight + 1e-12F);
}

enum class RoundPart {
  kept,
  removed,  ///< Centred particles share their spherical mean whatever their poses are.
};

/// The sums of two halves, over the z >= 0 half of a hollow ball.
class HalfSums {
 public:
  /// A shell is `padding` voxels thick.
  HalfSums(Shells shells, int padding, RoundPart round_part);

  void insert(const Sample& sample, std::span<const Spectrum> spectra, const Reading& reading);

  int reach() const { return reach_; }
  int padding() const { return padding_; }
  /// Nothing outside the ball. z must not be negative.
  const Sums* find(int x, int y, int z) const {
    const int radius_sq = x * x + y * y + z * z;
    return radius_sq < inner_sq_ || radius_sq > outer_sq_ ? nullptr : &sums_[column(x, y).start + z];
  }
  /// Calls visit(x, y, z, sums) for every voxel.
  template <class Visit>
  void for_each(Visit&& visit) const {
    for (int y = -reach_; y <= reach_; ++y) {
      for (int x = -reach_; x <= reach_; ++x) {
        const Column& line = column(x, y);
        for (int z = line.first_z; z < line.end_z; ++z) visit(x, y, z, sums_[line.start + z]);
      }
    }
  }

  /// The total of shared_term() for the spherical means that were removed.
  double round_total() const;
  /// The share of the coarsest shells' power that those means hold.
  double round_share() const;

 private:
  struct Column {
    std::int32_t start = 0;  ///< Where z = 0 would be.
    std::int16_t first_z = 0;
    std::int16_t end_z = 0;
  };
  struct Ring {
    double re = 0;
    double weight = 0;
  };
  struct Points;

  const Column& column(int x, int y) const { return columns_[(y + reach_) * (2 * reach_ + 1) + x + reach_]; }
  void append(const Sample& sample, const Spectrum& spectrum, const Reading& reading, int side, Points& points);
  void add(Points& points, int half);

  Shells shells_;
  int padding_;
  RoundPart round_part_;
  int reach_;
  int inner_sq_;
  int outer_sq_;
  std::vector<Column> columns_;
  std::vector<Sums> sums_;  ///< The last takes what falls outside the ball.
  std::array<std::vector<Ring>, 2> rings_;
  double coarse_power_ = 0;
};

}  // namespace recfourier::trial
