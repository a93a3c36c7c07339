#pragma once

#include <nanobind/nanobind.h>

namespace recfourier::python {

/// Adds the class Comparison, whose constructor compares two maps.
void bind_comparison(nanobind::module_& module);

}  // namespace recfourier::python
