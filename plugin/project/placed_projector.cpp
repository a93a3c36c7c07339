#include "plugin/project/placed_projector.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <optional>
#include <set>
#include <utility>

#include "plugin/pipeline/summary.hpp"
#include "recfourier/cpu/cpu_projector.hpp"
#include "recfourier/cpu_reference/reference_projector.hpp"
#include "recfourier/engine/hardware.hpp"
#include "recfourier/engine/host_memory.hpp"
#include "recfourier/gpu/gpu_projector.hpp"

namespace recfourier {
namespace {

/// Float32 rounds positions and phases, which at large boxes costs a map of white noise a fifth of this.
constexpr double kTolerance = 1e-3;
constexpr std::size_t kCheckedGroups = 8;

std::string shortage(const Plan& plan, std::size_t needed_bytes, std::size_t free_bytes, std::string_view place) {
  return fmt::format("projecting a map of box {} takes {} {}, and {} can be had", plan.map_box(),
                     engine::format_bytes(needed_bytes), place, engine::format_bytes(free_bytes));
}

/// Evenly spread, with the first of some optics groups besides.
std::set<std::size_t> sample_of(std::span<const Particle> particles) {
  std::set<std::size_t> chosen;
  std::set<std::uint32_t> groups;
  for (std::size_t i = 0; i < particles.size() && groups.size() < kCheckedGroups; ++i) {
    if (groups.insert(particles[i].optics).second) chosen.insert(i);
  }
  for (std::size_t i = 0; i < kCheckedParticles; ++i) chosen.insert(i * particles.size() / kCheckedParticles);
  return chosen;
}

}  // namespace

std::size_t images_per_step(const engine::Placement& placement, int box_px) {
  if (placement.kind == BackendChoice::reference) return 1;
  const std::size_t pixels = std::size_t{placement.kind == BackendChoice::gpu ? 32U : 1U} << 22U;
  return std::max<std::size_t>(pixels / box_px / box_px, 1) * placement.threads;
}

engine::Placement find_room(const Plan& plan, const ProjectorOptions& own, const Options& options,
                            engine::Placement placement, Observer& observer) {
  constexpr std::string_view kCure = ": allow more with --max_memory, or lower --padding";
  const auto cap_bytes = options.max_memory_bytes > 0 ? std::optional(options.max_memory_bytes) : std::nullopt;
  const std::string_view cure = cap_bytes ? kCure : ": a lower --padding takes less";
  if (placement.kind == BackendChoice::gpu) {
    const auto share_of = [&](const engine::Device& device) { return engine::device_share_bytes(device, cap_bytes); };
    const engine::Device device = std::ranges::min(placement.devices, {}, share_of);
    const std::size_t needed_bytes = gpu::projector_bytes(plan, own);
    if (needed_bytes <= share_of(device)) return placement;
    const std::string fact = shortage(plan, needed_bytes, share_of(device), fmt::format("on GPU {}", device.index));
    if (options.backend == BackendChoice::gpu || !options.devices.empty()) {
      throw Error(Subject::memory, fmt::format("{}{}, or use --backend cpu", fact, cure));
    }
    observer.notice(fact + ", so the CPU is used");
    placement = engine::choose_backend({.kind = BackendChoice::cpu, .threads = placement.threads});
  }
  const bool plain = placement.kind == BackendChoice::reference;
  const std::size_t needed_bytes = plain ? reference::projector_bytes(plan, own) : cpu::projector_bytes(plan, own);
  const std::size_t host_bytes = engine::available_host_bytes("", placement.threads);
  const std::size_t free_bytes = std::min(host_bytes, cap_bytes.value_or(host_bytes));
  if (needed_bytes > free_bytes) {
    throw Error(Subject::memory, shortage(plan, needed_bytes, free_bytes, "of host memory").append(cure));
  }
  return placement;
}

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& own,
                                          const engine::Placement& placement, std::size_t device) {
  if (placement.kind == BackendChoice::gpu) return gpu::make_projector(plan, own, placement.devices.at(device).index);
  return placement.kind == BackendChoice::reference ? reference::make_projector(plan, own)
                                                    : cpu::make_projector(plan, own);
}

PlacedProjector place_projector(const Plan& plan, const Options& options, engine::Placement placement,
                                Observer& observer) {
  const ProjectorOptions own{.threads = placement.threads};
  placement = find_room(plan, own, options, std::move(placement), observer);
  return {make_projector(plan, own, placement), placement};
}

std::unique_ptr<Projector> make_exact_projector(const Plan& plan, int map_count) {
  const std::size_t needed_bytes = reference::projector_bytes(plan, {.map_count = map_count});
  if (const std::size_t free_bytes = engine::available_host_bytes(); needed_bytes > free_bytes) {
    throw Error(Subject::memory,
                "for --cross_check, " + shortage(plan, needed_bytes, free_bytes, "of host memory in float64"));
  }
  return reference::make_projector(plan, {.map_count = map_count});
}

void cross_check_projector(const PlacedProjector& placed, const Plan& plan, const Volume& map,
                           std::span<const Particle> particles, Observer& observer) {
  const auto exact = make_exact_projector(plan, 1);
  exact->set_map(0, map.voxels);
  const std::set<std::size_t> sample = sample_of(particles);
  double error = 0;
  double power = 0;
  for (const std::size_t i : sample) {
    observer.poll();
    const std::size_t box = plan.frame_of(particles[i].optics).box_px;
    std::vector<float> found(box * box);
    std::vector<float> expected(box * box);
    project_into(*placed.projector, particles.subspan(i, 1), found);
    project_into(*exact, particles.subspan(i, 1), expected);
    for (std::size_t pixel = 0; pixel < found.size(); ++pixel) {
      error += std::pow(found[pixel] - expected[pixel], 2);
      power += std::pow(expected[pixel], 2);
    }
  }
  announce_projector_check(placed.placement, error, power, "the images", sample.size(), observer);
}

void announce_projector_check(const engine::Placement& placement, double error, double power, std::string_view what,
                              std::size_t images, Observer& observer) {
  const double difference = error == 0 ? 0 : std::sqrt(error / power);
  const bool passed = difference <= kTolerance;
  const std::string_view backend = name_of(placement.kind);
  observer.outcome(fmt::format("Cross-check {}: {} and reference differ by {:.2e} in {} (tolerance {:.0e}; {})",
                               passed ? "passed" : "failed", backend, difference, what, kTolerance,
                               counted(images, "image")));
  if (!passed) {
    throw Error(
        fmt::format("the {} projector failed the cross-check, so nothing was written; try another --backend", backend));
  }
}

}  // namespace recfourier
