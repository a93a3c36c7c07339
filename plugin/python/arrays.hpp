#pragma once

// Arrays between Python and the library. The package has checked them, with messages for the user, before they come.

#include <nanobind/ndarray.h>

#include <cstdint>
#include <vector>

#include "recfourier/core/particle.hpp"
#include "recfourier/core/pixels.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::python {

using AnyArray = nanobind::ndarray<nanobind::ro>;
using HostVolume = nanobind::ndarray<nanobind::numpy, float, nanobind::ndim<3>>;
using DeviceVolume = nanobind::ndarray<nanobind::array_api, float, nanobind::ndim<3>>;

/// An array whose memory stays in place for as long as Python holds this.
struct HeldArray {
  AnyArray array;
};

/// A row for each image: three angles, two shifts, six CTF values, the weight and the half, in Particle's units.
using ParticleTable =
    nanobind::ndarray<const float, nanobind::shape<-1, 13>, nanobind::c_contig, nanobind::device::cpu>;

/// Numbers them from `first_id`.
std::vector<Particle> to_particles(const ParticleTable& table, std::uint32_t first_id);

/// Throws Error for a type that no backend reads.
PixelFormat pixel_format(const AnyArray& images);

/// A map that the package has made a cube.
using Cube = nanobind::ndarray<const float, nanobind::ndim<3>, nanobind::c_contig, nanobind::device::cpu>;
/// A copy. A voxel size of 0 stands for none.
Volume to_volume(const Cube& cube, double voxel_angstrom);

/// Views that keep `owner` alive.
HostVolume view_of(Volume& volume, nanobind::handle owner);
DeviceVolume view_of(float* voxels, int box, int device, nanobind::handle owner);

/// Copies a device array of any strides, in the order of the legacy default stream.
nanobind::ndarray<nanobind::numpy> download(const AnyArray& array, nanobind::handle listener);

}  // namespace recfourier::python
