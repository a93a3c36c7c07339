#pragma once

#include <cstdint>
#include <functional>
#include <iosfwd>
#include <optional>
#include <string>

#include "recfourier/core/settings.hpp"

namespace recfourier::tools {

/// The options of `simulate`, with their defaults. Its help says what each does.
struct Simulation {
  std::string prefix{};
  int box_px = 64;
  int count = 2000;
  double pixel_angstrom = 3;
  std::string symmetry = "c1";
  int gaussians = 200;
  double shift_px = 2;
  double preferred = 0;
  bool ctf = false;
  double snr = 0;
  std::int64_t seed = 1;
  bool float16 = false;
  int stacks = 1;
  bool shuffle = false;
  int threads = 1;
  int tilts = 0;  ///< 0 makes single particles.
  int classes = 1;
  std::optional<Helix> helix{};
  bool realistic = false;  ///< The two below need it.
  bool stain = false;
  bool phase_plate = false;
};

/// Writes all of the set's files, or none. Their bytes do not depend on the number of threads.
void simulate(const Simulation& simulation, std::ostream& out, const std::function<void()>& poll);

}  // namespace recfourier::tools
