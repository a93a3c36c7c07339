#pragma once

// When symmetry may be imposed on finished sums, in place of inserting every copy (docs/method.md).

#include <optional>
#include <string_view>

#include "recfourier/core/allow.hpp"
#include "recfourier/core/plan.hpp"

namespace recfourier {

/// Whether that gives the map of inserted copies. A run that starts afresh inserts them if it does not.
bool may_impose_symmetry(const Settings& settings);

/// For a plan whose Settings::copies were fixed by `stored`, such as "the checkpoint a.h5": why its map would be wrong.
std::optional<Objection> object_to_stored_copies(const Plan& plan, std::string_view stored);

}  // namespace recfourier
