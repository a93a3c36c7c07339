#include "recfourier/engine/job.hpp"

#include <algorithm>

namespace recfourier::engine {
namespace {

std::optional<std::uint64_t> source_of(const Job& job, const Particle& particle) {
  const std::optional<CutOut> place = job.cut_outs.place ? job.cut_outs.place(particle) : std::nullopt;
  return place ? std::optional(place->source) : std::nullopt;
}

}  // namespace

bool same_kind(const Plan& plan, const Job& job, const Particle& a, const Particle& b) {
  return &plan.batch_frame_of(a.optics) == &plan.batch_frame_of(b.optics) && job.format_of(a) == job.format_of(b) &&
         source_of(job, a).has_value() == source_of(job, b).has_value();
}

Batch first_batch(const Plan& plan, const Job& job, std::span<const Particle> particles, std::size_t most) {
  const auto like_the_first = [&](const Particle& other) { return same_kind(plan, job, particles.front(), other); };
  const std::span<const Particle> candidates = particles.first(std::min(most, particles.size()));
  std::size_t count = std::ranges::find_if_not(candidates, like_the_first) - candidates.begin();
  const std::optional<std::uint64_t> first_source = source_of(job, particles.front());
  // A large image that two batches share could be read by two ranks, or sent to two devices.
  if (first_source && count < particles.size() && source_of(job, particles[count]) != first_source) {
    while (source_of(job, particles[count - 1]) == source_of(job, particles[count])) --count;
  }
  particles = particles.first(count);
  return {particles, job.format_of(particles.front()),
          [&read = job.read, particles](std::size_t first, std::size_t images, std::byte* out) {
            read(particles.subspan(first, images), out);
          },
          first_source ? &job.cut_outs : nullptr};
}

}  // namespace recfourier::engine
