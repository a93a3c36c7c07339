#include "metadata/relion/warp_bfactors.hpp"

#include <algorithm>
#include <unordered_map>

namespace recfourier::metadata {
namespace {

/// Rows of one name lie in one stack and differ in B, as the tilts of a particle do.
bool names_tilted_particles(const ProjectionSet& set, std::span<const std::size_t> particle_keys) {
  std::unordered_map<std::size_t, std::size_t> first_row;
  bool differ = false;
  for (std::size_t at = 0; at < set.rows.size(); ++at) {
    if (set.rows[at].row == 0) continue;
    const std::size_t first = first_row.try_emplace(particle_keys[at], at).first->second;
    if (set.images[at].stack != set.images[first].stack) return false;
    differ = differ || set.particles[at].ctf.bfactor_angstrom2 != set.particles[first].ctf.bfactor_angstrom2;
  }
  return differ;
}

}  // namespace

bool negate_warp_bfactors(SetBuilder& builder, std::span<const std::size_t> particle_keys) {
  std::vector<Particle>& particles = builder.set.particles;
  const auto count_sign = [&](float sign) {
    return std::ranges::count_if(particles,
                                 [sign](const Particle& row) { return sign * row.ctf.bfactor_angstrom2 > 0; });
  };
  // RELION names groups too, but the B factors that it fits lie on both sides of 0.
  if (count_sign(-1) <= 3 * count_sign(1) || !names_tilted_particles(builder.set, particle_keys)) return false;
  for (Particle& particle : particles) particle.ctf.bfactor_angstrom2 = 0 - particle.ctf.bfactor_angstrom2;
  if (builder.applies_ctf()) {
    builder.notice(
        "the rows are the tilts of a Warp export, whose rlnCtfBfactor has the opposite sign, so it is negated");
  }
  return true;
}

}  // namespace recfourier::metadata
