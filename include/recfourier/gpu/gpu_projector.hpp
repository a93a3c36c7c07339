#pragma once

// The CUDA projector, under the rules of gpu_backend.hpp.

#include <cstdint>
#include <memory>

#include "recfourier/core/projector.hpp"

namespace recfourier::gpu {

class GpuProjector : public Projector {
 public:
  /// The cudaStream_t in whose order the arrays of the next two calls must be ready. Both return when they are done.
  virtual std::uintptr_t stream() const = 0;
  virtual void set_map_from_device(int map, const float* voxels) = 0;
  /// `images` has room for all of them, back to back.
  virtual void project_on_device(std::span<const Particle> particles, float* images) = 0;
  /// The device's time so far in the kernel that reads the slices and applies the CTF.
  virtual double slice_seconds() const = 0;
};

/// Keeps its own copy of `plan`.
std::unique_ptr<GpuProjector> make_projector(const Plan& plan, const ProjectorOptions& options = {}, int device = 0);
/// The most device memory that it takes. Needs no device.
std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options);

}  // namespace recfourier::gpu
