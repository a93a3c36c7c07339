#pragma once

// What --realistic adds to a simulation: the ways in which real particles and their tables fall short.

#include <array>
#include <cstdint>
#include <random>
#include <span>
#include <vector>

#include "plugin/tools/phantom.hpp"
#include "plugin/tools/simulate.hpp"

namespace recfourier::tools {

enum class Kind : std::uint8_t { particle, empty, contaminant };

/// What an image shows, as against what its row says.
struct Truth {
  Particle particle;
  Kind kind = Kind::particle;
  float contrast = 1;
  float ice = 1;  ///< Its thickness over the usual one.
};

/// Where a particle was picked.
struct Site {
  std::uint32_t micrograph = 0;  ///< From 0.
  std::array<int, 2> position_px{};
};

/// The segments of each helical tube. They are consecutive rows.
inline constexpr int kSegmentsPerTube = 10;

/// For the particle in a row, in the order of the stacks.
Site site_of(const Simulation& simulation, std::size_t row);

/// Makes the particle junk, or gives it a contrast of its own and a pose that is a little off the stated one.
Truth random_truth(const Simulation& simulation, const Particle& stated, std::mt19937_64& random);

/// Gives the particles the CTFs of their micrographs, and returns what their images show.
std::vector<Truth> make_realistic(const Simulation& simulation, std::span<Particle> particles);

/// Makes one thread's images. The simulation must outlive it.
class RealisticCamera {
 public:
  RealisticCamera(const Simulation& simulation, Projector projector, float noise_sigma);

  void take(const Phantom& phantom, const Truth& truth, std::mt19937_64& random, std::span<float> image);

 private:
  std::vector<Figure> figures(const Phantom& phantom, const Truth& truth, std::mt19937_64& random) const;

  const Simulation& simulation_;
  Projector projector_;
  float noise_sigma_;
  Phantom frost_;
  // At each frequency of the projector's frame.
  std::vector<float> transfer_, ice_amplitude_, shot_power_, inelastic_power_;
};

/// Adds noise of that deviation, of which a part is coarse as in a micrograph, to a square image.
void add_coloured_noise(std::span<float> image, int side_px, float sigma, std::mt19937_64& random);

}  // namespace recfourier::tools
