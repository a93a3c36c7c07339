#include "plugin/audit/comparers.hpp"

#include <algorithm>
#include <cmath>
#include <future>
#include <limits>
#include <utility>

#include "plugin/project/placed_projector.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier {
namespace {

/// The run's CTF, on a grid that no option of the run can make coarse. The images are not padded: the little signal
/// that then wraps around meets only noise.
Plan plan_for(const Plan& of_run, int box) {
  const Settings& run = of_run.settings();
  return {{.image_padding = 1,
           .refine_steps = 0,
           .ctf = run.ctf,
           .phase_flipped = run.phase_flipped,
           .invert_contrast = run.invert_contrast,
           .ewald = run.ewald,
           .mask_diameter_angstrom = run.mask_diameter_angstrom,
           .box = box},
          of_run.optics()};
}

ProjectorOptions options_for(const Options& options, const engine::Placement& placement) {
  const std::size_t workers = std::max<std::size_t>(placement.devices.size(), 1);
  return {.threads = std::max(placement.threads / static_cast<int>(workers), 1),
          .map_count = 2,
          .compared_images = options.buffer_images == 0 ? std::numeric_limits<std::size_t>::max()
                                                        : std::max<std::size_t>(options.buffer_images / workers, 1)};
}

void set_halves(Projector& projector, const analysis::Reference& reference) {
  for (const int half : {0, 1}) projector.set_map(half, reference.halves.at(half).voxels);
}

int box_of(const Plan& plan, const Batch& batch) { return plan.frame_of(batch.particles.front().optics).box_px; }

std::vector<ShellSums> sums_of(Projector& projector, const Plan& plan, const Batch& batch) {
  std::vector<ShellSums> sums(batch.particles.size() * shell_count(box_of(plan, batch)));
  projector.compare(batch, box_of(plan, batch), sums);
  return sums;
}

}  // namespace

engine::Placement place_comparers(const Plan& plan, const Options& options, const engine::Placement& placement,
                                  Observer& observer) {
  return find_room(plan_for(plan, std::min(plan.map_box(), analysis::kLargestReferenceBox)),
                   options_for(options, placement), options, placement, observer);
}

std::vector<Particle> spread_sample(std::span<const Particle> particles, std::size_t count) {
  std::vector<Particle> sample(std::min(count, particles.size()));
  for (std::size_t i = 0; i < sample.size(); ++i) sample[i] = particles[i * particles.size() / sample.size()];
  return sample;
}

Comparers::Comparers(const Plan& of_run, const Options& options, const engine::Job& job,
                     const engine::Placement& placement, const analysis::Reference& reference)
    : plan_(plan_for(of_run, reference.halves[0].box)), job_(job), placement_(placement) {
  for (std::size_t device = 0; device < std::max<std::size_t>(placement.devices.size(), 1); ++device) {
    set_halves(*projectors_.emplace_back(make_projector(plan_, options_for(options, placement), placement, device)),
               reference);
  }
}

void Comparers::compare(std::span<const Particle> particles, const Visitor& visit,
                        const std::function<void(std::size_t)>& done) const {
  constexpr std::size_t kMostImages = 1 << 15;  // Their sums are in memory.
  struct Step {
    Batch batch;
    std::span<const ShellSums> sums;
    std::future<void> done;
  };
  // Fresh pages would cost a tenth of the time, so each projector fills the same two buffers in turn.
  std::vector<HostArray<ShellSums>> buffers(2 * projectors_.size());
  std::size_t rounds = 0;
  const auto start_round = [&] {
    std::vector<Step> round;
    const std::size_t turn = rounds++ % 2;
    for (std::size_t device = 0; device < projectors_.size() && !particles.empty(); ++device) {
      const int box_px = plan_.frame_of(particles.front().optics).box_px;
      const std::size_t most = std::min(images_per_step(placement_, box_px), kMostImages);
      const Batch batch = engine::first_batch(plan_, job_, particles, most);
      particles = particles.subspan(batch.particles.size());
      HostArray<ShellSums>& buffer = buffers[2 * device + turn];
      const std::size_t size = batch.particles.size() * shell_count(box_px);
      if (buffer.size() < size) buffer = HostArray<ShellSums>(size);
      const std::span<ShellSums> sums(buffer.data(), size);
      round.push_back(
          {batch, sums,
           std::async(std::launch::async, &Projector::compare, projectors_[device].get(), batch, box_px, sums)});
    }
    return round;
  };
  std::size_t count = 0;
  for (std::vector<Step> round = start_round(); !round.empty();) {
    for (Step& step : round) step.done.get();
    for (const Step& step : std::exchange(round, start_round())) {  // The devices go on meanwhile.
      const std::span<const Particle> images = step.batch.particles;
      const std::size_t shells = step.sums.size() / images.size();
      for (std::size_t i = 0; i < images.size(); ++i) visit(images[i], step.sums.subspan(i * shells, shells));
      done(count += images.size());
    }
  }
}

std::array<std::vector<float>, 2> Comparers::show(const Particle& particle) const {
  const std::size_t box = plan_.frame_of(particle.optics).box_px;
  std::array pictures{std::vector<float>(box * box), std::vector<float>(box * box)};
  const PixelFormat format = job_.format_of(particle);
  std::vector<std::byte> stored(box * box * bytes_per_pixel(format.type));
  job_.read({&particle, 1}, stored.data());
  decode_pixels(stored.data(), format, pictures[0]);
  project_into(*projectors_.front(), {&particle, 1}, pictures[1]);
  return pictures;
}

void Comparers::cross_check(std::span<const Particle> particles, const analysis::Reference& reference,
                            Observer& observer) const {
  const auto exact = make_exact_projector(plan_, 2);
  set_halves(*exact, reference);
  const std::vector<Particle> sample = spread_sample(particles, kCheckedParticles);
  double error = 0;
  double power = 0;
  for (const Particle& particle : sample) {
    observer.poll();
    const Batch batch = engine::first_batch(plan_, job_, {&particle, 1}, 1);
    const std::vector<ShellSums> expected = sums_of(*exact, plan_, batch);
    for (const auto& projector : projectors_) {
      const std::vector<ShellSums> found = sums_of(*projector, plan_, batch);
      for (std::size_t shell = 1; shell < expected.size(); ++shell) {
        if (!(expected[shell].image > 0 && std::isfinite(expected[shell].image))) continue;
        error += std::pow(found[shell].cross - expected[shell].cross, 2) / expected[shell].image;
        power += expected[shell].model;
      }
    }
  }
  announce_projector_check(placement_, error, power, "the audit's sums", sample.size(), observer);
}

}  // namespace recfourier
