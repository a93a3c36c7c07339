#pragma once

namespace recfourier::metadata {

/// What becomes of the antisymmetric aberrations that a table states: beam tilt, its shift, coma and trefoil.
enum class OddAberrations { on, off, reversed };

}  // namespace recfourier::metadata
