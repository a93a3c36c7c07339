#pragma once

// From a map to images: docs/projection.md.
//
//   recfourier::ProjectOptions options;
//   options.map = "map.mrc";
//   options.input = "particles.star";
//   options.prefix = "projected";
//   recfourier::project(options);

#include <cstdint>
#include <string>
#include <vector>

#include "recfourier/core/observer.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Of its base, those that the project command does not take must keep their defaults.
struct ProjectOptions : Options {
  std::string map{};
  std::string prefix{};    ///< -o
  double noise_sigma = 0;  ///< The standard deviation of white noise in each pixel.
  std::int64_t seed = 1;
  bool float16 = false;
};

/// Writes an image of the map for each row of the table, and their table. Returns the files' names. They appear
/// together at the very end. Throws UsageError for wrong options, and Error for a run that fails.
std::vector<std::string> project(const ProjectOptions& options, Observer& observer);
std::vector<std::string> project(const ProjectOptions& options);

}  // namespace recfourier
