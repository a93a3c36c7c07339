#pragma once

// Holds the maps of --halves against a sample of the images, before anything is subtracted (docs/subtraction.md).

#include <array>
#include <cstdint>
#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/input/table_source.hpp"
#include "plugin/subtract/region.hpp"
#include "recfourier/core/projector.hpp"

namespace recfourier {

using HalfMaps = std::array<Volume, 2>;

/// The most images that the projector is given to compare at once.
inline constexpr std::size_t kComparedImages = 64;

/// How much of its own half map each image of the sample holds.
struct SampleFit {
  struct Image {
    std::uint32_t id = 0;
    double cross = 0;  ///< Σ Re(X conj S) / σ²
    double model = 0;  ///< Σ |S|² / σ²
  };
  std::vector<Image> images;

  /// The factor g in image = g · scale · projection, for the particles' scales by their id.
  double grey_scale(std::span<const float> scales) const;
};

/// Puts swapped halves right, and objects to maps that are not those of these images. `projector` holds two maps,
/// which it replaces.
SampleFit check_given_halves(HalfMaps& halves, const std::vector<std::string>& names, const Region& region,
                             const TableSource& source, Projector& projector, RunLog& log);

}  // namespace recfourier
