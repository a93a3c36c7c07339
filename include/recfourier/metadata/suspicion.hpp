#pragma once

#include <cstddef>
#include <cstdint>

#include "recfourier/core/allow.hpp"

namespace recfourier::metadata {

/// Another way to read a table's values.
enum class Reading : std::uint8_t {
  angles_in_radians,
  defocus_in_nanometres,
  defocus_negated,
  defocus_angle_in_radians,
  phase_shift_in_radians,  ///< Where degrees were read.
  amplitude_contrast_tenfold,
};

/// Values that look wrong, though sound data can have them. Only the images can tell.
struct Suspicion {
  Reading reading = Reading::angles_in_radians;  ///< What they look like.
  Objection objection{};
  bool stops_if_open = false;  ///< They are so unlikely that the run stops unless the images clear them.
  std::size_t table = 0;       ///< Its place in ProjectionSet::tables().
};

}  // namespace recfourier::metadata
