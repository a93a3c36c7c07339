#pragma once

// Particles that are squares of a few large images, such as those of a tilt series.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <optional>
#include <span>

#include "recfourier/core/particle.hpp"

namespace recfourier {

/// Where a particle's pixels lie. The whole square is inside the source.
struct CutOut {
  std::uint64_t source = 0;  ///< Any number that tells the large images apart.
  int source_width_px = 0;
  int source_height_px = 0;
  int x_px = 0;  ///< The square's first column
  int y_px = 0;  ///< and row.
};

/// Lets a backend fetch each large image once, and cut the squares out itself. Both are called from several threads.
struct CutOuts {
  /// Nothing for a particle that has an image of its own.
  std::function<std::optional<CutOut>(const Particle&)> place;
  /// Copies part of the particle's source, as it is stored.
  std::function<void(const Particle&, std::size_t first_byte, std::span<std::byte> out)> read_source;
};

}  // namespace recfourier
