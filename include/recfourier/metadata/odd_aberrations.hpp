#pragma once

namespace recfourier::metadata {

/// What becomes of the antisymmetric aberrations that a table states: beam tilt, its shift, coma and trefoil.
enum class OddAberrations {
  on,
  off,
  reversed,
  // A reader takes these two for `on`, and a run then chooses.
  automatic,  ///< `on` or `reversed`, whichever the images fit better.
  by_format,  ///< `automatic` for a format whose sign is in doubt, and else `on`.
};

}  // namespace recfourier::metadata
