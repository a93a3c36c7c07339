#pragma once

// Observer and Cancelled, under the path that release 1.0.0 gave them.

#include "recfourier/core/observer.hpp"  // IWYU pragma: export
