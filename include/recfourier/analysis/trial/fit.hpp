#pragma once

// Whether the images fit their table, or another reading of it better.

#include <cstddef>
#include <optional>
#include <span>
#include <vector>

#include "recfourier/analysis/trial/reading.hpp"
#include "recfourier/analysis/trial/sample.hpp"
#include "recfourier/core/observer.hpp"

namespace recfourier::trial {

/// So many images are tried at most, before it is said that nothing fits.
inline constexpr std::size_t kMostImages = 20000;

/// The power that two halves share beyond their spherical means, for each image and in units of one coefficient's.
struct Score {
  double value = 0;
  double error = 0;
};

enum class Scope {
  suspects,  ///< Nothing but these is tried.
  fit,       ///< And whether the images fit at all,
  readings,  ///< and the ways in which tables are commonly misread.
};

struct FitVerdict {
  std::size_t images = 0;  ///< That were tried. 0 if there are too few.
  Score stated{};
  bool fits = false;          ///< The halves share more than chance would give them.
  bool nothing_fits = false;  ///< They share nothing under any reading, although the images show particles.
  std::optional<Reading> better{};
  Score better_score{};
  std::vector<bool> cleared{};  ///< For each suspect, whether the table fits better as it stands.
};

/// `classes` are samples of one table, the largest first. Each has a map of its own.
FitVerdict try_fit(std::span<Sample> classes, std::span<const Reading> suspects, Scope scope, Observer& observer);

/// Whether the densest parts of the sample's map are clearly below its background. It ignores the plan's contrast.
/// Nothing if the images cannot tell.
std::optional<bool> is_dark(Sample& sample);

}  // namespace recfourier::trial
