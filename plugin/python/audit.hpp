#pragma once

#include <nanobind/nanobind.h>

#include "recfourier/plugin/reconstruct.hpp"

namespace recfourier::python {

/// The members of the package's Audit, or None.
nanobind::object audit_members(const Result& result);

}  // namespace recfourier::python
