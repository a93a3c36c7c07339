#pragma once

// What the finish learns of the sums shell by shell, and the terms that it adds to den (docs/method.md).

#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/core/finish.hpp"

namespace recfourier {

/// How many points of the cube [low, high]³ have each |x|² up to `largest_sq`.
std::vector<std::uint32_t> points_by_radius_sq(int low, int high, int largest_sq);

/// Every table that it gives has an entry for each shell of the grid.
class Shells {
 public:
  using Table = std::vector<double>;

  /// With `with_noise` it reads the sums a second time, for the noise.
  Shells(const Plan& plan, VolumeOps& ops, bool with_noise);

  /// 1 / (den + damping · d̄ + extra), up to `radius`.
  Divisor divisor(double damping, const Table& extra, double radius) const;
  /// R, or less if the images end before it.
  double data_radius() const { return data_radius_; }
  /// The Wiener term for the half maps' FSC, or zeros if that is empty. For least_squares it needs the noise.
  Table ridge(std::span<const double> fsc) const;
  /// The same as a filter for the solver's map.
  Divisor wiener_filter(std::span<const double> fsc) const;

  /// Λ, which holds the correction back where noise rules.
  Table pull() const;
  /// The sum of squares that the noise alone would give a map with this ridge.
  double noise_energy(const Table& ridge) const;

  /// A Wiener term so small that it damps only voxels with a small part of their shell's weight, such as those that a
  /// lone slice's blob grazes. They would otherwise take a whole image's noise.
  Table least_ridge() const;

 private:
  /// (1 - g) / g, for the signal's share g in the full map.
  double noise_over_signal(std::span<const double> fsc, std::size_t shell) const;
  /// d̄ · min(most, noise / (share² · signal)).
  Table noise_to_signal(double share, double most) const;

  const Plan& plan_;
  Table voxels_;  ///< These four end where the samples do.
  Table power_;
  Table noise_;
  Table variance_;
  Table means_;
  double data_radius_ = 0;
};

/// The share of d̄ that keeps the first division finite.
inline constexpr double kLeastDamping = 0.001;

}  // namespace recfourier
