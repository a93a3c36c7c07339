#pragma once

#include <complex>
#include <random>
#include <span>
#include <vector>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/particle.hpp"
#include "recfourier/core/volume.hpp"

namespace recfourier::tools {

struct Gaussian {
  Vector3 centre_px;
  double sigma_px;
  double height;
};

/// A sum of Gaussians. Its projections are known in closed form, so no interpolation takes part in them.
struct Phantom {
  std::vector<Gaussian> gaussians;
  double radius_px = 0;  ///< Its centres are within this distance from the origin, or from a helix's axis.
  double extent_px = 0;  ///< It is zero beyond this distance from the origin.
};

/// Short chains of about `count` Gaussians in all, centred within `radius_px`, with the symmetry of `group`.
Phantom random_phantom(std::mt19937_64& random, double radius_px, int count, std::span<const Matrix3> group);

/// Copies of such chains about the z axis, as far as a box can show. About `count` Gaussians are inside the box.
Phantom random_helix(std::mt19937_64& random, int box, double twist_deg, double rise_px, int count,
                     std::span<const Matrix3> group);

/// With a spectrum like a protein's: finer grains, and water around them that takes most of the coarse contrast.
Phantom in_water(Phantom phantom);

/// A phantom as one image shows it.
struct Figure {
  const Phantom* phantom;
  Particle particle;
  double contrast = 1;
};

Volume sample_volume(const Phantom& phantom, int box, double voxel_angstrom, int threads);

/// Makes one thread's images. The phantom must outlive it.
class Projector {
 public:
  /// With a voltage in `optics`, images get RELION's CTF. The limits are over all the particles to come.
  Projector(const Phantom& phantom, const Optics& optics, double most_shift_px, double most_defocus_angstrom);

  void project(const Particle& particle, std::span<float> image);

  // The same in three steps, for images with a CTF. The spectrum is that of the frame, and may be changed between them.
  std::span<std::complex<float>> expose(std::span<const Figure> figures);
  /// It also divides by the number of the frame's pixels.
  void apply_ctf(const Particle& particle);
  void develop(std::span<float> image);
  int frame_px() const { return frame_px_; }

 private:
  /// The dose weight at each frequency of the frame.
  const std::vector<float>& dose_weights(float dose_per_angstrom2);

  const Phantom* phantom_;
  Optics optics_;
  /// The CTF acts in a wider frame, so that what it spreads beyond the box is lost, as in a micrograph.
  int frame_px_ = 0;
  HostArray<float> frame_;
  HostArray<std::complex<float>> spectrum_;
  FloatFftPlan forward_;
  FloatFftPlan inverse_;
  float weighted_dose_ = 0;
  std::vector<float> dose_weights_;
};

}  // namespace recfourier::tools
