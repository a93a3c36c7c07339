#pragma once

// Whether two parts of a map's input have the same contrast and grey scale, from the middle of their sums.

#include <complex>
#include <cstddef>
#include <vector>

#include "engine/planes.hpp"

namespace recfourier::engine {

/// Sets of images whose median deviations differ by more than this are not on one grey scale, whatever they show.
inline constexpr float kFarGreyRatio = 8;
/// The frequencies that are compared, in cycles per box. A few hundred images fill them with signal.
inline constexpr int kComparedCycles = 12;

/// The voxels of some sums from 1 to kComparedCycles cycles per box.
class LowFrequencies {
 public:
  explicit LowFrequencies(const Plan& plan);

  /// Reads only the planes that it needs.
  void add(const PlaneSource& source);

  struct Likeness {
    double correlation = 0;
    /// The multiple of the fainter map that fits the brighter best. Noise only lowers it.
    double scale = 0;
    bool first_is_brighter = false;
    bool is_significant = false;  ///< Noise cannot have given the correlation.

    bool is_opposite() const { return is_significant && correlation < 0; }
    bool is_scaled_by(double factor) const { return is_significant && scale > factor; }
  };
  /// Both have the same grid.
  Likeness compare(const LowFrequencies& other) const;

 private:
  int distance_sq(std::size_t index) const;

  Grid grid_;
  double padding_;
  int radius_;
  std::vector<std::complex<double>> num_;  ///< The half cube about the origin, in the order of a Grid.
  std::vector<double> den_;
};

}  // namespace recfourier::engine
