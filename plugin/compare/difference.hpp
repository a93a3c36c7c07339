#pragma once

#include "recfourier/core/volume.hpp"

namespace recfourier {

/// map - (scale · reference + offset).
struct Difference {
  double scale = 1;
  double offset = 0;
  Volume volume{};
};

/// Brings the reference to the map's grey scale where the two agree, under the mask or else in the inscribed sphere.
/// Least squares would lower the scale for the reference's noise, and for any part that only it has, and so leave a
/// ghost of the whole particle.
Difference scaled_difference(const Volume& map, const Volume& reference, const Volume* mask, int threads);

}  // namespace recfourier
