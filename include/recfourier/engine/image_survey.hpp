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
  /// How far its farthest pixel is from the level that counts as 0. It is 0 only for a constant image.
  float peak = 0;

  static Contrast of(const ImageLevels& levels, const Plan& plan);
  bool is_constant() const { return peak == 0; }
};

struct SurveyedImage {
  Contrast contrast{};
  std::uint32_t id = 0;
  std::uint32_t optics = 0;
  std::uint32_t sum = 0;
  // An image whose CTF is 0 adds nothing, whatever it holds, and so is neither of these.
  bool is_judged = false;
  bool is_peer = false;
  bool is_damped = false;  ///< Its CTF's scale or its premultiplication may have made it faint.

  static SurveyedImage of(const Particle& particle, const Plan& plan, Contrast contrast = {});
};

/// The images of one kind that are far from their peers.
struct Outliers {
  std::vector<std::uint32_t> ids;
  float worst_ratio = 0;
};

struct ImageFindings {
  std::size_t judged = 0;
  std::vector<std::uint32_t> constant;
  Outliers bright;
  Outliers hot;
  Outliers faint;

  /// The ids of those three kinds, rising.
  std::vector<std::uint32_t> outliers() const;
  /// For each kind that there is, such as "1 image is far brighter than its peers (1000 times): image 8 of a.mrcs".
  std::vector<std::string> describe_outliers(const ImageNames& names) const;
  /// The warning, if there are such images.
  std::string describe_constant(const ImageNames& names) const;
};

/// It goes over `image(0)` to `image(count - 1)` three times, and keeps only a sample.
ImageFindings survey_images(std::size_t count, const std::function<SurveyedImage(std::size_t)>& image);

}  // namespace recfourier::engine
