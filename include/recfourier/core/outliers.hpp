#pragma once

#include <cstddef>

namespace recfourier {

/// A few odd rows or images are left out. Above 2 % they are no accident, and the others cannot be trusted either.
constexpr bool are_too_many(std::size_t outliers, std::size_t all) { return 50 * outliers > all; }

}  // namespace recfourier
