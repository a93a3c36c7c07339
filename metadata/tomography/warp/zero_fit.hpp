#pragma once

// Which of two hands put the zeros of the CTF where some images' power has them (docs/tomography.md).

#include <array>
#include <complex>
#include <cstddef>
#include <span>
#include <vector>

#include "recfourier/core/fft.hpp"
#include "recfourier/core/particle.hpp"

namespace recfourier::metadata::tomography {

/// The normal equations of y = a₀ t₀ + a₁ t₁, where y is the logarithm of the images' power, t that of the squared CTF
/// under the hands +1 and -1, and each has lost its smooth trend. Images add up.
struct ZeroFit {
  std::array<double, 2> ty{};
  std::array<double, 2> tt{};
  double t0t1 = 0;
  double yy = 0;
  double count = 0;

  ZeroFit& operator+=(const ZeroFit& other);
  /// With the two hands exchanged if `hand` is -1.
  ZeroFit relative_to(int hand) const;
  /// 1 or -1, or 0 if the images cannot tell.
  int hand() const;
};

/// Fits the images of one optics group. It serves one thread.
class ZeroFitter {
 public:
  /// `example` is one of the images, and shows how far their power reaches.
  ZeroFitter(const Optics& optics, std::span<const float> example);

  /// For the image of a particle that lies `depth_angstrom` from the plane that has `ctf`. An image that is blank or
  /// not finite adds nothing.
  ZeroFit fit(std::span<const float> pixels, const ParticleCtf& ctf, double depth_angstrom);

 private:
  struct Wave {
    std::size_t index;  ///< In the transform.
    double shell;
    /// χ is the first of these plus the others times the mean defocus and the two components of the astigmatism.
    float fixed_rad, mean_rad_per_angstrom, cos_rad_per_angstrom, sin_rad_per_angstrom;
  };

  std::vector<double> powers(std::span<const float> pixels);
  void drop_faint_shells(std::span<const float> example);
  void make_trends();
  void remove_trend(std::vector<double>& values) const;

  std::vector<Wave> waves_;
  std::vector<std::vector<double>> trends_;  ///< Orthonormal polynomials of |k|, by wave.
  std::vector<float> image_;
  std::vector<std::complex<float>> transform_;
  FloatFftPlan plan_;
};

}  // namespace recfourier::metadata::tomography
