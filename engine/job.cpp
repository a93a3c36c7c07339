#include "recfourier/engine/job.hpp"

#include <algorithm>

namespace recfourier::engine {

bool same_kind(const Plan& plan, const Job& job, const Particle& a, const Particle& b) {
  return plan.frame_index(a.optics) == plan.frame_index(b.optics) && job.format_of(a) == job.format_of(b);
}

Batch first_batch(const Plan& plan, const Job& job, std::span<const Particle> particles, std::size_t most) {
  const auto like_the_first = [&](const Particle& other) { return same_kind(plan, job, particles.front(), other); };
  particles = particles.first(std::min(most, particles.size()));
  particles = {particles.begin(), std::ranges::find_if_not(particles, like_the_first)};
  return {particles, job.format_of(particles.front()),
          [&read = job.read, particles](std::size_t first, std::size_t count, std::byte* out) {
            read(particles.subspan(first, count), out);
          }};
}

}  // namespace recfourier::engine
