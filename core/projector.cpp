#include "recfourier/core/projector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/error.hpp"

namespace recfourier {

void check_projection_plan(const Plan& plan) {
  if (plan.settings().ctf == CtfMode::divided) throw UsageError("a projection has RELION's CTF, and not --useCTF's");
}

void check_map(const Plan& plan, const ProjectorOptions& options, int map, std::size_t voxel_count) {
  if (map < 0 || map >= options.map_count) {
    throw Error(fmt::format("a projector of {} maps has no map {}", options.map_count, map));
  }
  const std::size_t box = plan.map_box();
  if (voxel_count != box * box * box) {
    throw Error(fmt::format("a map of box {} cannot have {} voxels", box, voxel_count));
  }
}

void check_projected(const Plan& plan, const ProjectorOptions& options, std::span<const Particle> particles) {
  for (const Particle& particle : particles) {
    if (particle.optics >= plan.optics().size() || particle.sum >= static_cast<std::uint32_t>(options.map_count)) {
      throw Error(fmt::format("particle {} has an optics group or a map that does not exist", particle.id));
    }
    if (plan.frame_of(particle.optics).box_px != plan.frame_of(particles.front().optics).box_px) {
      throw Error("particles that are projected together must have one box");
    }
  }
}

void project_into(Projector& projector, std::span<const Particle> particles, std::span<float> images) {
  projector.project(particles, [&](std::size_t first, std::span<float> some) {
    std::ranges::copy(some, images.subspan(first * (images.size() / particles.size()), some.size()).begin());
  });
}

std::vector<double> spline_correction(const Plan& plan) {
  std::vector<double> factors(plan.map_box());
  for (int i = 0; i < plan.map_box(); ++i) {
    const int x = i - plan.map_box() / 2;
    const double angle_rad = std::numbers::pi * x / plan.grid().size;
    const double sinc = x == 0 ? 1 : std::sin(angle_rad) / angle_rad;
    factors[i] = 1 / (sinc * sinc * sinc * (1 - 4 * kSplineGamma * angle_rad * angle_rad));
  }
  return factors;
}

}  // namespace recfourier
