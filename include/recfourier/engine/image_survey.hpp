#pragma once

// Judges images by their grey levels, beside those of their optics group.

#include <cstddef>
#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/levels.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/engine/job.hpp"

namespace recfourier::engine {

/// As much of an image's levels as can harm a map.
struct Contrast {
  float deviation = 0;
  float peak =
      0;  ///< How far its farthest pixel is from the level that counts as 0. It is 0 only for a constant image.

  static Contrast of(const ImageLevels& levels, const Plan& plan);
  bool is_constant() const { return peak == 0; }
};

struct SurveyedImage {
  Contrast contrast{};
  std::uint32_t id = 0;
  std::uint32_t optics = 0;
  std::uint32_t sum = 0;
  bool matters = false;  ///< An image whose CTF is 0 adds nothing, whatever it holds.

  static SurveyedImage of(const Particle& particle, const Plan& plan, Contrast contrast = {});
};

/// Warnings of images that are constant, far brighter or fainter than their peers, or have a hot pixel.
/// It goes over `image(0)` to `image(count - 1)` three times, and keeps only a sample.
std::vector<std::string> image_warnings(std::size_t count, const std::function<SurveyedImage(std::size_t)>& image,
                                        const ImageNames& names);

}  // namespace recfourier::engine
