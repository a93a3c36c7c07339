#include "recfourier/engine/image_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

namespace recfourier::engine {
namespace {

// Without noise, views and defoci spread the deviation by up to 3 and the peak by up to 9 above their ninth deciles,
// and dose weighting spreads the deviation by up to 8 about its median. Noise only narrows them.
constexpr float kBrightOverDecile = 6;
constexpr float kBrightOverMedian = 30;  // For when more than a tenth are bright.
constexpr float kHotOverDecile = 15;
constexpr float kFaintUnderMedian = 100;
constexpr std::size_t kLeastPeers = 10;
constexpr std::size_t kSampledPeers = 4096;

/// The images of an optics group that are not constant, or of all groups.
class Peers {
 public:
  void count() { ++count_; }
  bool are_enough() const { return count_ >= kLeastPeers; }

  /// Keeps about kSampledPeers of those counted. The hash follows no period of the table, such as a tilt series.
  void sample(std::size_t position, Contrast contrast) {
    if (((position * 0x9E3779B97F4A7C15U) >> 32U) % (1 + count_ / kSampledPeers) == 0) sample_.push_back(contrast);
  }

  void find_usual() {
    if (sample_.empty()) return;
    median_ = quantile(&Contrast::deviation, 5);
    bright_ = std::min(kBrightOverDecile * quantile(&Contrast::deviation, 9), kBrightOverMedian * median_);
    peak_ = quantile(&Contrast::peak, 9);
    sample_ = {};
  }

  float median() const { return median_; }
  float usual_peak() const { return peak_; }
  bool is_bright(Contrast contrast) const { return median_ > 0 && contrast.deviation > bright_; }
  bool is_hot(Contrast contrast) const { return peak_ > 0 && contrast.peak > kHotOverDecile * peak_; }
  bool is_faint(Contrast contrast) const { return contrast.deviation < median_ / kFaintUnderMedian; }

 private:
  float quantile(float Contrast::*member, std::size_t tenths) {
    const auto at = sample_.begin() + static_cast<std::ptrdiff_t>((sample_.size() - 1) * tenths / 10);
    std::ranges::nth_element(sample_, at, {}, member);
    return (*at).*member;
  }

  std::size_t count_ = 0;
  std::vector<Contrast> sample_;
  float median_ = 0;
  float bright_ = 0;
  float peak_ = 0;
};

struct Outliers {
  std::vector<std::uint32_t> ids;
  float worst_ratio = 0;

  void add(std::uint32_t id, float ratio) {
    ids.push_back(id);
    worst_ratio = std::max(worst_ratio, ratio);
  }
};

}  // namespace

Contrast Contrast::of(const ImageLevels& levels, const Plan& plan) {
  if (levels.is_constant()) return {};
  // Xmipp's method keeps an image's background, so there an offset does harm too.
  const float zero = plan.settings().method == Method::xmipp ? 0 : levels.mean;
  constexpr float kMost = std::numeric_limits<float>::max();
  return {std::min(kMost, levels.standard_deviation),
          std::min(kMost, std::max(std::abs(levels.maximum - zero), std::abs(levels.minimum - zero)))};
}

SurveyedImage SurveyedImage::of(const Particle& particle, const Plan& plan, Contrast contrast) {
  const bool weighted = plan.settings().ctf == CtfMode::weighted;
  return {contrast, particle.id, particle.optics, particle.sum, !weighted || particle.ctf.scale != 0};
}

std::vector<std::string> image_warnings(std::size_t count, const std::function<SurveyedImage(std::size_t)>& image,
                                        const ImageNames& names) {
  Peers all;
  std::vector<Peers> groups;
  std::vector<std::uint32_t> constant;
  std::size_t total = 0;
  for (std::size_t i = 0; i < count; ++i) {
    const SurveyedImage own = image(i);
    if (!own.matters) continue;
    ++total;
    if (own.contrast.is_constant()) {
      constant.push_back(own.id);
      continue;
    }
    if (own.optics >= groups.size()) groups.resize(own.optics + 1);
    groups[own.optics].count();
    all.count();
  }
  for (std::size_t i = 0; i < count; ++i) {
    const SurveyedImage own = image(i);
    if (own.contrast.is_constant() || !own.matters) continue;
    groups[own.optics].sample(i, own.contrast);
    all.sample(i, own.contrast);
  }
  for (Peers& group : groups) group.find_usual();
  all.find_usual();

  Outliers bright;
  Outliers hot;
  std::vector<std::uint32_t> faint;
  for (std::size_t i = 0; i < count; ++i) {
    const SurveyedImage own = image(i);
    if (own.contrast.is_constant() || !own.matters) continue;
    const Peers& peers = groups[own.optics].are_enough() ? groups[own.optics] : all;
    const float brightness = own.contrast.deviation / peers.median();
    const float heat = own.contrast.peak / peers.usual_peak();
    // A hot pixel raises the deviation too, but by far less than the peak.
    if (peers.is_hot(own.contrast) && heat > 2 * brightness) {
      hot.add(own.id, heat);
    } else if (peers.is_bright(own.contrast) || peers.is_hot(own.contrast)) {
      bright.add(own.id, brightness);
    } else if (peers.is_faint(own.contrast)) {
      faint.push_back(own.id);
    }
  }

  std::vector<std::string> warnings;
  if (!constant.empty()) {
    warnings.push_back(
        fmt::format("{} of {} images {} constant and left out: {}. A failed copy or extraction leaves such images: "
                    "restore the stack",
                    constant.size(), total, constant.size() == 1 ? "is" : "are", names(constant)));
  }
  if (!bright.ids.empty()) {
    warnings.push_back(fmt::format(
        "some images are far brighter than their peers, up to {:.0f} times, and can spoil the map: {}. Normalise or "
        "remove them",
        bright.worst_ratio, names(bright.ids)));
  }
  if (!hot.ids.empty()) {
    warnings.push_back(fmt::format(
        "some images have a hot pixel, up to {:.0f} times the extremes of their peers, which can spoil the map: {}. "
        "Remove the pixels or the images",
        hot.worst_ratio, names(hot.ids)));
  }
  // A faint image only dilutes the map, so it takes many.
  if (50 * faint.size() > total) {
    warnings.push_back(fmt::format(
        "some images have under a hundredth of their peers' contrast, and weaken the map: {}. Normalise or remove them",
        names(faint)));
  }
  return warnings;
}

}  // namespace recfourier::engine
