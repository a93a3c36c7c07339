#pragma once

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <cstdint>
#include <string>

namespace recfourier::report {

using Colour = std::array<std::uint8_t, 3>;

/// The colour at a level from 0 to 1, between evenly spaced stops.
inline Colour blend(const std::array<Colour, 5>& stops, double level) {
  const double position = std::clamp(level, 0.0, 1.0) * 4;
  const int low = std::min(static_cast<int>(position), 3);
  Colour colour{};
  for (int i = 0; i < 3; ++i) {
    colour[i] = static_cast<std::uint8_t>(std::lround(std::lerp(stops[low][i], stops[low + 1][i], position - low)));
  }
  return colour;
}

inline std::string to_css(const Colour& colour) {
  return fmt::format("#{:02x}{:02x}{:02x}", colour[0], colour[1], colour[2]);
}

/// From pale for 0 to dark blue for 1, falling evenly in lightness.
inline Colour count_colour(double level) {
  return blend({{{247, 250, 240}, {178, 224, 196}, {78, 179, 196}, {34, 108, 172}, {12, 36, 96}}}, level);
}

/// Blue for the finest resolution and red for the coarsest, as the field colours them.
struct ResolutionScale {
  /// It spans at least 20 %, so that an even map looks even.
  ResolutionScale(double finest, double coarsest)
      : finest_angstrom(finest), coarsest_angstrom(std::max(coarsest, 1.2 * finest)) {}

  double angstrom_at(double level) const { return std::lerp(finest_angstrom, coarsest_angstrom, level); }
  Colour colour(double angstrom) const {
    return blend({{{44, 91, 178}, {122, 182, 218}, {250, 243, 182}, {246, 150, 84}, {196, 40, 40}}},
                 (angstrom - finest_angstrom) / (coarsest_angstrom - finest_angstrom));
  }

  double finest_angstrom;
  double coarsest_angstrom;
};

}  // namespace recfourier::report
