#include "plugin/pipeline/cross_check.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>
#include <set>

#include "plugin/pipeline/summary.hpp"
#include "recfourier/core/limits.hpp"
#include "recfourier/cpu_reference/reference_backend.hpp"
#include "recfourier/engine/hardware.hpp"

namespace recfourier {
namespace {

constexpr double kTolerance = 2e-4;
/// With --fast, float32 and float64 can round a position that is nearly a tie to different voxels.
/// With --only_flip_phases, they can give different signs to a CTF that is nearly 0.
constexpr double kTieTolerance = 5e-3;
/// The reference visits some tens of millions of voxels a second.
constexpr double kVoxelVisits = 1e8;
constexpr double kMostParticles = 256;
/// Worth twice the time.
constexpr double kEnoughParticles = 32;
/// The symmetry and the finish work alike at any box, and this one costs the reference little.
constexpr int kSmallBox = 24;
constexpr int kSolverSteps = 2;
constexpr double kMapTolerance = 2e-3;
constexpr std::size_t kMostKinds = 8;

std::size_t affordable_particles(const Plan& plan) {
  const Settings& settings = plan.settings();
  const double samples = std::numbers::pi * plan.frames().front().radius_sq;
  double copies = settings.ewald == Ewald::off ? 1 : 2;
  if (settings.copies == Copies::inserted) {
    copies *= static_cast<double>(settings.operators.size()) * settings.helix.value_or(Helix{}).count;
  }
  const double count = kVoxelVisits / (samples * copies * std::pow(2 * plan.blob().shape().radius_voxels, 3));
  return static_cast<std::size_t>(
      std::clamp(std::max(count, std::min(2 * count, kEnoughParticles)), 1.0, kMostParticles));
}

/// Evenly spread, with the first of each frame and pixel format besides: those take other paths in a backend.
std::vector<Particle> sample_of(const engine::Job& job, const Plan& plan, double most) {
  const std::span<const Particle> all = job.particles;
  std::set<std::size_t> chosen;
  for (std::size_t i = 1; i < all.size() && chosen.size() < kMostKinds; ++i) {
    if (!engine::same_kind(plan, job, all[i - 1], all[i])) chosen.insert(i);
  }
  const std::size_t count = std::min({all.size(), affordable_particles(plan), static_cast<std::size_t>(most)});
  for (std::size_t i = 0; i < count; ++i) chosen.insert(i * all.size() / count);

  std::vector<Particle> sample;
  for (const std::size_t i : chosen) sample.emplace_back(all[i]).sum = 0;
  return sample;
}

/// The run's plan without its symmetry, for a smaller map if the whole grids of the check do not fit.
Plan plan_that_fits(const Plan& full, const engine::Placement& placement, const engine::EngineOptions& options) {
  const auto whole = [](const MemoryNeed& need, Grid grid) {
    return need.plane_bytes * grid.size + need.least_batch_bytes;
  };
  Settings settings = full.settings();
  settings.operators = {kIdentity3};
  settings.helix.reset();
  Plan plan(settings, full.optics());
  while (plan.map_box() / 2 >= limits::kMinBox) {
    const engine::Hardware hardware = engine::hardware_for(plan, placement, options, {});
    const std::size_t sums_bytes = plan.grid().voxels() * (sizeof(std::complex<float>) + sizeof(float));
    const std::size_t host_bytes = whole(reference::memory_need(plan), plan.grid()) + 2 * sums_bytes;
    const std::size_t backend_bytes = whole(hardware.need, plan.grid());
    if (backend_bytes <= hardware.backend_bytes &&
        host_bytes <= (hardware.on_device ? hardware.host_bytes : hardware.backend_bytes)) {
      break;
    }
    settings.box = plan.map_box() / 2;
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

/// The backends under test.
class Trial {
 public:
  Trial(const engine::Job& job, const engine::Placement& placement, const engine::EngineOptions& options,
        Observer& observer)
      : job_(job), placement_(placement), options_(options), observer_(observer) {}

  /// Raises `worst` to the difference of each backend's sums from the reference's, which it returns.
  Sums compare_sums(const Plan& plan, std::span<const Particle> sample, SumsDifference& worst) const {
    const auto sums_on = [&](std::unique_ptr<Backend> backend, std::size_t batch_size) {
      insert(*backend, plan, job_, sample, batch_size, observer_);
      return read_sums(*backend, plan, 0, placement_.threads);
    };
    const engine::Hardware hardware = engine::hardware_for(plan, placement_, options_, {});
    Sums expected = sums_on(reference::make_backend(plan, {.will_finish = false}), 1);
    for (std::size_t worker = 0; worker < hardware.workers; ++worker) {
      const SumsDifference found = difference(sums_on(make(hardware, worker, sample.size()), sample.size()), expected);
      worst = {std::max(worst.num, found.num), std::max(worst.den, found.den)};
    }
    return expected;
  }

  /// The relative L2 difference of the maps that the first backend and the reference make of the same sums.
  double compare_maps(const Plan& plan, const Sums& sums) const {
    const auto map_on = [&](std::unique_ptr<Backend> backend) {
      backend->add_planes(0, {0, sums.grid.size}, sums.num, sums.den);
      return backend->finish({.keep_sums = false, .poll = [this] { observer_.poll(); }});
    };
    const FinishedMap found = map_on(make(engine::hardware_for(plan, placement_, options_, {}), 0, 1));
    const FinishedMap expected = map_on(reference::make_backend(plan, {}));
    // Rounding may tip the decision to take one more step.
    if (std::abs(found.convergence.steps - expected.convergence.steps) == 1) {
      Settings settings = plan.settings();
      settings.refine_steps = std::min(found.convergence.steps, expected.convergence.steps);
      return compare_maps(Plan(settings, plan.optics()), sums);
    }
    double error = 0;
    double power = 0;
    for (std::size_t i = 0; i < expected.volume.voxels.size(); ++i) {
      error += std::pow(found.volume.voxels[i] - expected.volume.voxels[i], 2);
      power += std::pow(expected.volume.voxels[i], 2);
    }
    return error == 0 ? 0 : std::sqrt(error / power);
  }

 private:
  std::unique_ptr<Backend> make(const engine::Hardware& hardware, std::size_t worker, std::size_t images) const {
    return hardware.make_backend({.threads = placement_.threads,
                                  .memory_bytes = hardware.backend_bytes,
                                  .host_images = options_.host_images,
                                  .expected_images = images,
                                  .will_finish = false,
                                  .source_bytes = job_.source_bytes},
                                 worker);
  }

  const engine::Job& job_;
  const engine::Placement& placement_;
  const engine::EngineOptions& options_;
  Observer& observer_;
};

}  // namespace

bool CrossCheck::passed() const {
  return difference.num <= tolerance && difference.den <= tolerance && map_difference <= kMapTolerance;
}

CrossCheck cross_check(const Plan& full, const engine::Job& job, const engine::Placement& placement,
                       const engine::EngineOptions& options, Observer& observer) {
  const Trial trial(job, placement, options, observer);
  const Plan plan = plan_that_fits(full, placement, options);
  const std::vector<Particle> sample = sample_of(job, plan, kMostParticles);
  CrossCheck check{.backend = std::string(name_of(placement.kind)),
                   .particles = sample.size(),
                   .cropped_box = plan.map_box() < full.map_box() ? plan.map_box() : 0,
                   .difference = {},
                   .tolerance = plan.settings().fast || plan.settings().only_flip_phases ? kTieTolerance : kTolerance};
  trial.compare_sums(plan, sample, check.difference);

  Settings settings = full.settings();
  settings.box = check.map_box = std::min(plan.map_box(), kSmallBox);
  settings.refine_steps = std::min(settings.refine_steps, kSolverSteps);
  const Plan small(settings, full.optics());
  const Sums sums = trial.compare_sums(small, sample_of(job, small, kEnoughParticles), check.difference);
  check.map_difference = trial.compare_maps(small, sums);
  return check;
}

void announce(const CrossCheck& check, Observer& observer) {
  const std::string crop = check.cropped_box == 0 ? "" : fmt::format(", at box {} to fit in memory", check.cropped_box);
  observer.outcome(fmt::format(
      "Cross-check {}: {} and reference differ by {:.2e} in the values and {:.2e} in the weights "
      "(tolerance {:.0e}; {}{}), and by {:.2e} in a map of box {} with the symmetry (tolerance {:.0e})",
      check.passed() ? "passed" : "failed", check.backend, check.difference.num, check.difference.den, check.tolerance,
      counted(check.particles, "particle"), crop, check.map_difference, check.map_box, kMapTolerance));
  if (!check.passed()) {
    throw Error(
        fmt::format("the {} backend failed the cross-check, so no map was made; try another --backend", check.backend));
  }
}

}  // namespace recfourier
