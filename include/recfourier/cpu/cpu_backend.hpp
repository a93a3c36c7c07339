#pragma once

#include <memory>

#include "recfourier/core/sums.hpp"

namespace recfourier::cpu {

/// The threaded, vectorised float32 backend. It keeps its own copy of `plan`.
std::unique_ptr<Backend> make_backend(const Plan& plan, const BackendOptions& options = {});
MemoryNeed memory_need(const Plan& plan, int threads);

/// Adds to `to` what VolumeOps::regrid() would bring there from the planes of `from`.
void add_regridded(const Plan& plan, const Planes& from, const Planes& to, int threads);

/// Turns sums of the plan `from` into those of `to`, which may differ in its blob and may have its copies imposed.
void convert_sums(Sums& sums, const Plan& from, const Plan& to, int threads);
/// False if that would change nothing in their map.
bool needs_conversion(const Plan& from, const Plan& to);
/// What that takes beside the sums.
std::size_t conversion_bytes(Grid grid);

}  // namespace recfourier::cpu
