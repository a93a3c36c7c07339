#include "plugin/pipeline/maps/reslog.hpp"

#include <algorithm>
#include <cstdint>

#include "plugin/pipeline/maps/validator.hpp"
#include "plugin/pipeline/maps/volumes_of_sums.hpp"
#include "recfourier/engine/digest.hpp"

namespace recfourier {
namespace {

/// A pseudo-random number that the images of one particle share.
std::uint64_t lot_of(const Particle& particle, const metadata::ProjectionSet& set) {
  if (set.has_tilts()) return engine::Digest().add(set.rows[particle.id].particle_row).value();
  return engine::Digest().add(set.images[particle.id].stack, set.images[particle.id].image).value();
}

}  // namespace

engine::SumLayout engine_layout(engine::SumLayout layout, const Options& options) {
  if (options.reslog) layout.halves = 2 * kResLogSubsets;
  return layout;
}

Subsets split_into_subsets(const Selection& selection, const metadata::ProjectionSet& set) {
  Subsets subsets{selection.particles, std::vector<std::size_t>(selection.counts.size() * kResLogSubsets)};
  std::vector<std::vector<std::pair<std::uint64_t, Particle*>>> by_sum(selection.counts.size());
  for (Particle& particle : subsets.particles) by_sum[particle.sum].emplace_back(lot_of(particle, set), &particle);
  for (auto& shuffled : by_sum) {
    std::ranges::sort(shuffled);
    std::uint32_t part = 0;
    for (std::size_t rank = 0; rank < shuffled.size(); ++rank) {
      const bool same_lot = rank > 0 && shuffled[rank].first == shuffled[rank - 1].first;
      while (!same_lot && rank << (kResLogSubsets - 1 - part) >= shuffled.size()) ++part;
      Particle& particle = *shuffled[rank].second;
      particle.sum = (particle.sum / 2 * kResLogSubsets + part) * 2 + particle.sum % 2;
      if (!same_lot || !set.has_tilts()) ++subsets.counts[particle.sum];
    }
  }
  return subsets;
}

void add_reslog(Reconstruction& maps, const engine::ClassSums& sums, const MapForm& form, const Options& options,
                Observer& observer) {
  analysis::Validation& whole = *maps.validation;
  if (!whole.findings.resolution) return;
  std::vector<analysis::ResLogPoint> points;
  engine::ClassSums subset{.backend = sums.backend, .class_number = sums.class_number, .sums = {}};
  for (std::size_t pair = 0; pair + 2 < sums.sums.size(); ++pair) {
    subset.sums.push_back(sums.sums[pair]);
    subset.particles.at(pair % 2) += sums.pair_particles.at(pair);
    const std::size_t count = subset.particles[0] + subset.particles[1];
    if (pair % 2 == 0 || count == maps.images || (!points.empty() && count == points.back().particles)) continue;
    if (subset.particles[0] == 0 || subset.particles[1] == 0) continue;  // Its few images were constant.
    const Reconstruction few = make_half_maps(subset, form, observer);
    const std::optional<Resolution> resolution =
        analysis::resolution_under(whole.mask, few.halves.at(0), few.halves.at(1), validation_threads(options),
                                   maps.faces, std::min(few.last_shell, maps.last_shell), maps.copies);
    points.push_back({count, resolution ? std::optional(resolution->angstrom) : std::nullopt});
  }
  points.push_back({maps.images, whole.findings.resolution->angstrom});
  analysis::add_reslog(whole.findings, std::move(points));
}

}  // namespace recfourier
