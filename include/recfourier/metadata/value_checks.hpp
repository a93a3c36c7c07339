#pragma once

// Checks of particles' values, wherever they came from. A sound set, however unusual, must pass.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/particle.hpp"
#include "recfourier/core/settings.hpp"
#include "recfourier/metadata/format.hpp"
#include "recfourier/metadata/suspicion.hpp"

namespace recfourier::metadata {

/// Fewer rows may be someone's test of a single view, and say little about a column's unit.
inline constexpr std::size_t kRowsOfARealSet = 20;

struct Rows {
  std::span<const Particle> particles;
  std::span<const Optics> optics;
  CtfMode ctf = CtfMode::none;
  const Format* format = &kArrayFormat;
};

/// Why no map can use this particle, or nothing.
std::string unusable_value(const Particle& particle, const Optics& optics);

struct Verdicts {
  std::vector<Objection> objections;  ///< Values that cannot be right.
  std::vector<Suspicion> suspicions;
  std::vector<std::string> notices;
};

/// Judges the units of the poses, the CTFs and the microscope.
Verdicts check_values(const Rows& rows);

/// Rows in which one value is so far from the others' that a few of them would spoil the map.
struct Outliers {
  Check check = Check::ctf;
  std::string value_name;
  float usual = 0;
  float first = 0;                 ///< The first row's.
  std::vector<std::uint32_t> ids;  ///< Their Particle::id.

  /// `rows` names them, such as "row 7".
  std::string describe(const std::string& rows) const;
};

/// By weight, CTF scale, B factor and defocus. A row is listed once.
std::vector<Outliers> find_outliers(const Rows& rows);

}  // namespace recfourier::metadata
