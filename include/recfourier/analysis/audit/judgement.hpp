#pragma once

// From the sums of single images to scales, weights and verdicts.

#include <array>
#include <span>
#include <string>
#include <vector>

#include "recfourier/analysis/audit/findings.hpp"
#include "recfourier/analysis/audit/shell_weights.hpp"

namespace recfourier::analysis {

/// The figures of ParticleFit, and what follows from them.
struct ImageFit {
  float scale = 1;
  float scale_error = kUnknownScaleError;
  float noise = 1;
  float shrunk_scale = 1;  ///< Drawn towards 1 by its error, and not negative.
  float weight = 1;        ///< The best for its image in a map.
};

/// Adds a further tilt of a particle.
void add_image(ImageSums& particle, const ImageSums& image);

struct ClassFit {
  std::vector<ImageFit> particles;
  /// The images are about this times their scale times the projections of the half maps.
  double grey_scale = 0;
};

/// Brings the sums of a class's particles to the class's own scale, so that they add up with those of other classes.
ClassFit fit_class(std::span<ImageSums> particles, const std::array<double, 2>& own_shares);

/// Of the particles of one micrograph or stack, after fit_class().
class GroupSums {
 public:
  void add(const ImageSums& sums, const ImageFit& fit);

  std::size_t particles() const { return particles_; }
  /// Whether they hold nothing of their projections, by more than a run of junk would explain.
  /// `spread` is the standard deviation of all the scales.
  bool fits_nothing(double spread) const;
  double scale() const;

  /// Those without particles are left out.
  friend std::vector<MicrographFit> rank_micrographs(std::span<const GroupSums> groups,
                                                     std::span<const std::string> names, const NoiseSpectra& spectra,
                                                     double spread);

 private:
  FitSums all() const;
  double noise() const;

  std::size_t particles_ = 0;
  std::array<FitSums, 2> bands_{};
  double log_noise_ = 0;
};

std::vector<MicrographFit> rank_micrographs(std::span<const GroupSums> groups, std::span<const std::string> names,
                                            const NoiseSpectra& spectra, double spread);

/// The standard deviation of the scales that were measured, without the wildest.
double scale_spread(std::span<const ParticleFit> particles);

/// Both are `box` pixels square.
FitExample make_example(std::string name, float scale, std::span<const float> image, std::span<const float> projection,
                        int box);

}  // namespace recfourier::analysis
