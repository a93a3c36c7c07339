#pragma once

// Which of a table's particles a run uses, the sums that each adds to, and the order in which they are read.

#include <cstddef>
#include <string>
#include <vector>

#include "recfourier/core/plan.hpp"
#include "recfourier/engine/job.hpp"
#include "recfourier/engine/ranks.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

struct Selection {
  std::vector<Particle> particles;  ///< Particle::id is the position in the set, and Particle::sum follows `layout`.
  engine::SumLayout layout;
  std::vector<std::size_t> counts;  ///< Of the particles in each pair of sums.
  std::size_t zero_weights = 0;     ///< Rows that were left out for their weight alone.
  bool weighted = false;            ///< Weights were asked for, and the table has them.
  bool own_split = false;           ///< Halves were needed, and the table has none.
  bool by_filament = false;         ///< That split keeps each filament in one half.
  bool independent_halves = true;   ///< Their FSC can give a resolution.
  std::size_t duplicates = 0;       ///< Rows that were left out, since they repeat a particle.
  std::size_t drawn_from = 0;       ///< The particles that --random had to draw from.
  std::vector<std::string> warnings;
  std::vector<std::string> notices;

  /// Of a tilt series, `particles` holds each particle once for every tilt, while this and `counts` do not.
  std::size_t particle_count() const;
};

/// Applies --class, --subset, --random and the half split, and drops duplicates and rows of weight zero. It takes the
/// set's particles. Throws Error if nothing is left, or if a half is empty, unless every class gets a map.
/// It reads a few images to find the copies of one, unless `reads_pixels` is false.
Selection select_particles(metadata::ProjectionSet& set, const Options& options, bool keep_filaments = true,
                           bool reads_pixels = true);

/// Collective. `keep_filaments` for a run: false if it resumes from a checkpoint whose split took no heed of them.
bool may_split_by_filament(const Options& options, engine::Ranks& ranks);

/// Orders the particles by frame, pixel format, file and index, so that each file is read once, front to back.
void order_for_reading(std::vector<Particle>& particles, const metadata::ProjectionSet& set, const Plan& plan);

}  // namespace recfourier
