#pragma once

// What the pipeline does differently for a set in which a particle is several images (docs/tomography.md).

#include <cstddef>
#include <optional>
#include <span>

#include "plugin/pipeline/input/selection/selection.hpp"
#include "plugin/pipeline/summary.hpp"
#include "recfourier/io/tilt_images.hpp"

namespace recfourier {

/// A project is always corrected for its CTF, and --particle_box is its map's box. Throws UsageError for what
/// cannot be done with it.
Settings settings_for_tilts(Settings settings, const metadata::ProjectionSet& set);

/// select_particles() for such a set. It chooses and counts particles, and returns all their images.
Selection select_whole_particles(metadata::ProjectionSet& set, const Options& options, bool keep_filaments);

/// Objects to a method that cannot be used on tilt images.
void check_method_for_tilts(const metadata::ProjectionSet& set, const Options& options, Observer& observer);

/// One line, or none for a set of single particles.
Facts tilt_facts(const metadata::ProjectionSet& set);

/// The largest tilt image that particles are cut from, or 0.
std::size_t tilt_image_bytes(const metadata::ProjectionSet& set);

/// The pixels of the particles that are cut out of tilt images. The arguments must outlive it.
class TiltPixels {
 public:
  TiltPixels(const metadata::ProjectionSet& set, const Plan& plan) : set_(set), plan_(plan), reader_(set.stacks) {}

  /// Nothing for a particle that has an image of its own.
  std::optional<CutOut> place(const Particle& particle) const;
  /// Cuts them out on the host. Several threads may call it at once.
  void read(std::span<const Particle> particles, std::byte* out) const;
  /// For a backend that cuts them out itself. It refers to this object.
  CutOuts cut_outs() const;

 private:
  const metadata::ProjectionSet& set_;
  const Plan& plan_;
  io::TiltReader reader_;
};

}  // namespace recfourier
