#pragma once

#include <nanobind/nanobind.h>

namespace recfourier::python {

/// Adds the class Projector, which makes images of a map in memory.
void bind_projector(nanobind::module_& module);

}  // namespace recfourier::python
