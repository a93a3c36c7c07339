#include "recfourier/core/backend.hpp"

#include <fmt/core.h>

#include <cmath>

#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

void check_sum(long sum, int sum_count) {
  if (sum < 0 || sum >= sum_count) throw Error(fmt::format("there is no pair of sums {}, only {}", sum, sum_count));
}

bool is_usable(const Particle& p) {
  // NaN and infinity survive a sum, and floats cannot overflow a double.
  double total = 0;
  for (const float value : {p.angles.rot_deg, p.angles.tilt_deg, p.angles.psi_deg, p.shift_x_px, p.shift_y_px, p.scale,
                            p.weight, p.ctf.defocus_u_angstrom, p.ctf.defocus_v_angstrom, p.ctf.defocus_angle_deg,
                            p.ctf.phase_shift_rad, p.ctf.bfactor_angstrom2, p.ctf.scale, p.dose_per_angstrom2}) {
    total += value;
  }
  return std::isfinite(total) && p.scale > 0 && p.weight >= 0;
}

}  // namespace

void check_batch(const Plan& plan, std::span<const Particle> particles, int sum_count) {
  if (plan.settings().copies == Copies::imposed) throw Error("sums whose symmetry was imposed take no more images");
  for (const Particle& particle : particles) {
    check_sum(particle.sum, sum_count);
    if (particle.optics >= plan.optics().size()) throw Error(fmt::format("no optics group {}", particle.optics));
    if (&plan.batch_frame_of(particle.optics) != &plan.batch_frame_of(particles.front().optics)) {
      throw Error("the images of one batch must have one box and about one pixel size");
    }
    if (!is_usable(particle)) {
      throw Error(
          fmt::format("particle {} (counted from 0) has a value that is not finite, a negative weight, or a "
                      "scale that is not positive",
                      particle.id));
    }
  }
}

PlaneRange held_planes(const Plan& plan, const BackendOptions& options) {
  const int size = plan.grid().size;
  const PlaneRange planes = options.slab.value_or(PlaneRange{0, size});
  if (planes.first < 0 || planes.count < 1 || planes.count > size - planes.first) {
    throw Error(fmt::format("a grid of {} planes has no slab of {} from plane {}", size, planes.count, planes.first));
  }
  return planes;
}

void check_planes(const Plan& plan, const BackendOptions& options, int sum, PlaneRange planes, std::size_t num_size,
                  std::size_t den_size) {
  check_sum(sum, options.sum_count);
  const PlaneRange held = held_planes(plan, options);
  if (planes.first < held.first || planes.count < 0 || planes.count > held.first + held.count - planes.first) {
    throw Error(fmt::format("the backend does not hold {} planes from plane {}", planes.count, planes.first));
  }
  const std::size_t voxels = plan.grid().plane_voxels() * planes.count;
  if (num_size != voxels || den_size != voxels) {
    throw Error(fmt::format("{} planes have {} voxels, not {} and {}", planes.count, voxels, num_size, den_size));
  }
}

void check_finish(const Plan& plan, const BackendOptions& options, const FinishRequest& request) {
  if (held_planes(plan, options).count != plan.grid().size) throw Error("a slab of the grid cannot give a map");
  if (request.sums.empty()) throw Error("a map needs at least one pair of sums");
  for (const int sum : request.sums) check_sum(sum, options.sum_count);
}

}  // namespace recfourier
