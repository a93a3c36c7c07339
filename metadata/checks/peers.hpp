#pragma once

#include <algorithm>
#include <cmath>
#include <cstddef>
#include <span>
#include <vector>

#include "recfourier/core/particle.hpp"

namespace recfourier::metadata {

/// One value of the rows, sorted. Of a long table it holds an even sample.
class Peers {
 public:
  template <class Value>
  Peers(std::span<const Particle> particles, Value&& value_of) {
    constexpr std::size_t kMostValues = 1U << 13U;
    const std::size_t count = std::min(particles.size(), kMostValues);
    for (std::size_t i = 0; i < count; ++i) values_.push_back(value_of(particles[i * particles.size() / count]));
    std::ranges::sort(values_);
  }

  /// For a factor, whose zeros only switch rows off.
  Peers& without_zeros() {
    std::erase(values_, 0.0F);
    return *this;
  }
  float quantile(double share) const {
    return values_.empty() ? 0 : values_[static_cast<std::size_t>(share * static_cast<double>(values_.size() - 1))];
  }
  float median() const { return quantile(0.5); }

 private:
  std::vector<float> values_;
};

inline float mean_defocus(const Particle& particle) {
  return std::abs(particle.ctf.defocus_u_angstrom + particle.ctf.defocus_v_angstrom) / 2;
}

inline float bfactor(const Particle& particle) { return particle.ctf.bfactor_angstrom2; }

/// Fits relative to the mean image reach -30 Å².
inline constexpr float kFittedBfactorRange = 50;

/// ln exp(-B k² / 4) at the sampling limit.
inline double log_gain(double bfactor_angstrom2, const Optics& optics) {
  return -bfactor_angstrom2 / std::pow(4 * optics.pixel_angstrom, 2);
}

/// With a phase plate, images are rightly taken in focus. A refinement moves the shift by a few degrees without one.
inline bool has_phase_plate(const Particle& particle) { return std::abs(particle.ctf.phase_shift_rad) > 0.2F; }

}  // namespace recfourier::metadata
