#include "plugin/python/arrays.hpp"

#include <algorithm>
#include <memory>
#include <utility>

#include "plugin/python/relay.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/gpu/gpu_backend.hpp"

namespace recfourier::python {

namespace nb = nanobind;

std::vector<Particle> to_particles(const ParticleTable& table, std::uint32_t first_id) {
  std::vector<Particle> particles(table.shape(0));
  const float* row = table.data();
  for (Particle& particle : particles) {
    particle = {.angles = {row[0], row[1], row[2]},
                .shift_x_px = row[3],
                .shift_y_px = row[4],
                .weight = row[11],
                .ctf = {row[5], row[6], row[7], row[8], row[9], row[10]},
                .id = first_id++,
                .sum = static_cast<std::uint32_t>(row[12])};
    row += table.shape(1);
  }
  return particles;
}

PixelFormat pixel_format(const AnyArray& images) {
  constexpr nb::dlpack::dtype kFloat16{static_cast<std::uint8_t>(nb::dlpack::dtype_code::Float), 16, 1};
  for (const auto& [dtype, type] : {std::pair{nb::dtype<float>(), PixelType::float32},
                                    {kFloat16, PixelType::float16},
                                    {nb::dtype<std::int8_t>(), PixelType::int8},
                                    {nb::dtype<std::uint8_t>(), PixelType::uint8},
                                    {nb::dtype<std::int16_t>(), PixelType::int16},
                                    {nb::dtype<std::uint16_t>(), PixelType::uint16}}) {
    if (images.dtype() == dtype) return {.type = type};
  }
  throw Error("no backend reads pixels of this type");
}

Volume to_volume(const Cube& cube, double voxel_angstrom) {
  Volume volume(static_cast<int>(cube.shape(0)), voxel_angstrom);
  std::copy_n(cube.data(), std::min(cube.size(), volume.voxels.size()), volume.voxels.data());
  return volume;
}

HostVolume view_of(Volume& volume, nb::handle owner) {
  const auto side = static_cast<std::size_t>(volume.box);
  return {volume.voxels.data(), {side, side, side}, owner};
}

DeviceVolume view_of(float* voxels, int box, int device, nb::handle owner) {
  const auto side = static_cast<std::size_t>(box);
  return {voxels, {side, side, side}, owner, {}, nb::dtype<float>(), nb::device::cuda::value, device};
}

nb::ndarray<nb::numpy> download(const AnyArray& array, nb::handle listener) {
  // Everything from the lowest element to the highest comes over in one copy, and keeps its strides.
  const auto item_bytes = static_cast<std::int64_t>(array.itemsize());
  std::vector<std::size_t> shape(array.ndim());
  std::int64_t lowest = 0;
  std::int64_t highest = 0;
  for (std::size_t axis = 0; axis < array.ndim(); ++axis) {
    shape[axis] = array.shape(axis);
    const std::int64_t reach =
        array.size() == 0 ? 0 : (static_cast<std::int64_t>(shape[axis]) - 1) * array.stride(axis);
    (reach < 0 ? lowest : highest) += reach * item_bytes;
  }
  using Bytes = std::vector<std::byte>;
  auto bytes = std::make_unique<Bytes>(highest - lowest + item_bytes);
  if (array.size() > 0) {
    run_apart(listener, [&](Observer&) {
      gpu::copy_to_host(array.device_id(), static_cast<const std::byte*>(array.data()) + lowest, *bytes);
    });
  }
  std::byte* origin = bytes->data() - lowest;
  const nb::capsule owner(bytes.release(), [](void* held) noexcept { delete static_cast<Bytes*>(held); });
  return {origin, shape.size(), shape.data(), owner, array.stride_ptr(), array.dtype()};
}

}  // namespace recfourier::python
