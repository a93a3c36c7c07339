#include "plugin/cross_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "plugin/summary.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier {
namespace {

constexpr double kTolerance = 2e-4;
/// With --fast, float32 and float64 can round a position that is nearly a tie to different voxels.
constexpr double kFastTolerance = 5e-3;
/// The reference visits some tens of millions of voxels a second.
constexpr double kVoxelVisits = 1e8;
constexpr double kMostParticles = 256;
constexpr std::size_t kMostKinds = 8;

std::size_t affordable_particles(const Plan& plan) {
  const Settings& settings = plan.settings();
  const double samples = std::numbers::pi * plan.frames().front().radius_sq;
  const double copies = static_cast<double>(settings.symmetry.size()) * (settings.helix ? settings.helix->count : 1) *
                        (settings.ewald == Ewald::off ? 1 : 2);
  const double visits = samples * copies * std::pow(2 * plan.blob().shape().radius_voxels, 3);
  return static_cast<std::size_t>(std::clamp(kVoxelVisits / visits, 1.0, kMostParticles));
}

/// Evenly spread, with the first of each frame and pixel format besides: those take other paths in a backend.
std::vector<Particle> sample_of(const engine::Job& job, const Plan& plan) {
  const std::span<const Particle> all = job.particles;
  std::set<std::size_t> chosen;
  for (std::size_t i = 1; i < all.size() && chosen.size() < kMostKinds; ++i) {
    if (!engine::same_kind(plan, job, all[i - 1], all[i])) chosen.insert(i);
  }
  const std::size_t count = std::min(all.size(), affordable_particles(plan));
  for (std::size_t i = 0; i < count; ++i) chosen.insert(i * all.size() / count);

  std::vector<Particle> sample;
  for (const std::size_t i : chosen) sample.emplace_back(all[i]).sum = 0;
  return sample;
}

/// The run's own plan, or that of a smaller map if the whole grids of the check do not fit.
Plan plan_that_fits(const Plan& full, const engine::Placement& placement, const engine::EngineOptions& options) {
  const auto whole = [](const MemoryNeed& need, Grid grid) {
    return need.plane_bytes * grid.size + need.least_batch_bytes;
  };
  Plan plan = full;
  while (plan.map_box() / 2 >= limits::kMinBox) {
    const engine::Hardware hardware = engine::hardware_for(plan, placement, options, {});
    const std::size_t sums_bytes = plan.grid().voxels() * (sizeof(std::complex<float>) + sizeof(float));
    const std::size_t host_bytes = whole(reference::memory_need(plan), plan.grid()) + 2 * sums_bytes;
    const std::size_t backend_bytes = whole(hardware.need, plan.grid());
    if (backend_bytes <= hardware.backend_bytes &&
        host_bytes <= (hardware.on_device ? hardware.host_bytes : hardware.backend_bytes)) {
      break;
    }
    Settings settings = full.settings();
    settings.map_box = plan.map_box() / 2;
    plan = Plan(settings, full.optics());
  }
  return plan;
}

/// Inserts at most `batch_size` particles between polls.
void insert(Backend& backend, const Plan& plan, const engine::Job& job, std::span<const Particle> sample,
            std::size_t batch_size, Observer& observer) {
  while (!sample.empty()) {
    observer.poll();
    const Batch batch = engine::first_batch(plan, job, sample, batch_size);
    backend.insert(batch);
    sample = sample.subspan(batch.particles.size());
  }
}

}  // namespace

CrossCheck cross_check(const Plan& full, const engine::Job& job, const engine::Placement& placement,
                       const engine::EngineOptions& options, Observer& observer) {
  const Plan plan = plan_that_fits(full, placement, options);
  const std::vector<Particle> sample = sample_of(job, plan);
  const auto sums_on = [&](std::unique_ptr<Backend> backend, std::size_t batch_size) {
    insert(*backend, plan, job, sample, batch_size, observer);
    return read_sums(*backend, plan, 0, placement.threads);
  };

  CrossCheck check{.backend = std::string(name_of(placement.kind)),
                   .particles = sample.size(),
                   .cropped_box = plan.map_box() < full.map_box() ? plan.map_box() : 0,
                   .difference = {},
                   .tolerance = plan.settings().fast ? kFastTolerance : kTolerance};
  const engine::Hardware hardware = engine::hardware_for(plan, placement, options, {});
  const Sums expected = sums_on(reference::make_backend(plan, {.will_finish = false}), 1);
  for (std::size_t worker = 0; worker < hardware.workers; ++worker) {
    const BackendOptions backend{.threads = placement.threads,
                                 .memory_bytes = hardware.backend_bytes,
                                 .host_images = options.host_images,
                                 .expected_images = sample.size(),
                                 .will_finish = false};
    const SumsDifference found = difference(sums_on(hardware.make_backend(backend, worker), sample.size()), expected);
    check.difference = {std::max(check.difference.num, found.num), std::max(check.difference.den, found.den)};
  }
  return check;
}

void announce(const CrossCheck& check, Observer& observer) {
  const std::string crop = check.cropped_box == 0 ? "" : fmt::format(", at box {} to fit in memory", check.cropped_box);
  observer.outcome(
      fmt::format("Cross-check {}: {} and reference differ by {:.2e} in the values and {:.2e} in the weights "
                  "(tolerance {:.0e}; {}{})",
                  check.passed() ? "passed" : "failed", check.backend, check.difference.num, check.difference.den,
                  check.tolerance, counted(check.particles, "particle"), crop));
  if (!check.passed()) {
    throw Error(
        fmt::format("the {} backend failed the cross-check, so no map was made; try another --backend", check.backend));
  }
}

}  // namespace recfourier
