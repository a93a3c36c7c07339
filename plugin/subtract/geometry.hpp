#pragma once

// What --recenter and --crop do to an image and to its row.

#include <array>
#include <optional>
#include <span>
#include <vector>

#include "recfourier/core/fft.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier {

/// Where the point r of the map lies in a particle's image, from the map's centre and in pixels.
std::array<double, 2> seen_at_px(const Vector3& point_angstrom, const Optics& optics, const Particle& particle);

class Geometry {
 public:
  /// `crop` counts the first optics group's pixels, and is 0 for none. The set must outlive this.
  Geometry(const metadata::ProjectionSet& set, std::optional<metadata::Recentring> recentring, int crop);

  const metadata::ProjectionSet& set() const { return set_; }
  const std::optional<metadata::Recentring>& recentring() const { return recentring_; }
  bool crops() const { return crop_ > 0; }
  /// Every group keeps about the same width in angstroms.
  int new_box_px(std::uint32_t optics_group) const;

  /// A project has no shift for each tilt, so its images move by fractions of a pixel too. Others keep their pixels.
  bool moves_by_fractions() const { return recentring_ && set_.tilts.series > 0; }
  /// n in new(x) = old(x - n).
  std::array<double, 2> move_px(const Particle& particle) const;
  double defocus_change_angstrom(const Particle& particle) const;

 private:
  const metadata::ProjectionSet& set_;
  std::optional<metadata::Recentring> recentring_;
  int crop_;
};

/// Moves and crops the images of one box and pixel size. Several threads may share one.
class ImageMover {
 public:
  ImageMover(const Geometry& geometry, std::uint32_t optics_group);

  std::size_t new_pixels() const { return std::size_t{1} * new_box_ * new_box_; }
  /// What leaves the box comes back in at its other side. It may change `image`.
  void move(const Particle& particle, std::vector<float>& image, std::span<float> moved) const;

 private:
  void shift(std::vector<float>& image, const std::array<double, 2>& by_px) const;

  const Geometry& geometry_;
  int box_;
  int new_box_;
  FloatFftPlan forward_;
  FloatFftPlan inverse_;
};

}  // namespace recfourier
