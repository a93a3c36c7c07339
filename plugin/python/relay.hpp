#pragma once

#include <nanobind/nanobind.h>

#include <functional>
#include <string_view>

#include "recfourier/core/observer.hpp"

namespace recfourier::python {

/// Runs `work` on a thread of its own, and waits without the GIL. That thread takes the CUDA context and OpenMP's
/// workers with it when it ends, so the caller's context stack is never touched and the process can still fork.
///
/// What the work tells its Observer reaches `listener` (a recfourier._calls.Listener) on the calling thread.
/// An exception from the listener or a signal handler cancels the work, and is raised once the work has stopped.
void run_apart(nanobind::handle listener, const std::function<void(Observer&)>& work);

/// Messages quote file names and table cells, which need not be UTF-8 or printable.
nanobind::str to_text(std::string_view message);

}  // namespace recfourier::python
