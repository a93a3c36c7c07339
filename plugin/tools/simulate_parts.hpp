#pragma once

// What the simulations of single particles and of tilt series share.

#include <cstdint>
#include <random>
#include <span>

#include "plugin/tools/phantom.hpp"
#include "plugin/tools/simulate.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/pixels.hpp"
#include "recfourier/io/staged_file.hpp"

namespace recfourier::tools {

inline constexpr double kLeastDefocusAngstrom = 6000;
inline constexpr double kMostDefocusAngstrom = 16000;
inline constexpr double kHalfAstigmatismAngstrom = 400;

enum class Stream : std::uint32_t { phantom, particles, row_order, noise, micrograph, truth, frost };

/// Separate streams, so that one option does not change what another gives, nor one thread another's noise.
std::mt19937_64 random_stream(std::int64_t seed, Stream stream, std::uint32_t index = 0);

Optics simulated_optics(const Simulation& simulation);
Particle random_particle(const Simulation& simulation, std::mt19937_64& random);

/// Throws Error first if the disk has no room for the images too.
io::StagedFile write_truth(const Simulation& simulation, const Phantom& phantom, std::uint64_t images_bytes,
                           int class_number = 1);

void simulate_tilt_series(const Simulation& simulation, const Phantom& phantom, std::ostream& out,
                          const std::function<void()>& poll);

}  // namespace recfourier::tools
