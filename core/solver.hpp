#pragma once

#include "core/shells.hpp"

namespace recfourier {

/// Corrects v₀ in Slot::map, given rhs in Slot::scratch and a prepared normal operator (docs/method.md).
Convergence refine(const Plan& plan, const Shells& shells, const Shells::Table& ridge, const FinishRequest& request,
                   VolumeOps& ops);

}  // namespace recfourier
