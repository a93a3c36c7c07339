#include "recfourier/engine/image_survey.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <string_view>

#include "engine/survey/likeness.hpp"

namespace recfourier::engine {
namespace {

// Without noise, views and defoci spread the deviation by up to 3 and the peak by up to 9 above their ninth deciles,
// and dose weighting spreads the deviation by up to 8 about its median. Noise only narrows them.
constexpr float kBrightOverDecile = 6;
constexpr float kHotOverDecile = 15;
// For when more than a tenth are bright or hot. The limit rises with the spread of the fainter half.
constexpr float kLeastBrightOverMedian = 8;
constexpr float kMostBrightOverMedian = 30;
constexpr float kHotOverMedian = 60;
// Where noise evens the deviations out, less is odd: real particles reach 1.2 times their median, and junk 1.5.
constexpr float kEvenSpread = 1.1F;
constexpr float kBrightOverEvenMedian = 3.5F;
constexpr float kFaintUnderMedian = 30;
constexpr float kDampedFaintUnderMedian = 300;
constexpr float kLeastUndampedScale = 0.3F;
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
    const float spread = median_ / std::max(quantile(&Contrast::deviation, 1), std::numeric_limits<float>::min());
    bright_ = std::min(kBrightOverDecile * quantile(&Contrast::deviation, 9),
                       std::min(kLeastBrightOverMedian * spread, kMostBrightOverMedian) * median_);
    peak_ = quantile(&Contrast::peak, 5);
    hot_ = std::min(kHotOverDecile * quantile(&Contrast::peak, 9), kHotOverMedian * spread * peak_);
    are_even_ = spread < kEvenSpread;
    sample_ = {};
  }

  float median() const { return median_; }
  float usual_peak() const { return peak_; }
  bool is_bright(Contrast contrast) const {
    if (!(median_ > 0)) return false;
    // A clean rod is even from the side, too. End-on, its peak rises far more than its deviation.
    const float brightness = contrast.deviation / median_;
    const bool is_scaled = contrast.peak < 1.5F * brightness * peak_;
    return contrast.deviation > bright_ || (are_even_ && is_scaled && brightness > kBrightOverEvenMedian);
  }
  bool is_hot(Contrast contrast) const { return peak_ > 0 && contrast.peak > hot_; }
  bool is_faint(const SurveyedImage& image) const {
    return image.contrast.deviation < median_ / (image.is_damped ? kDampedFaintUnderMedian : kFaintUnderMedian);
  }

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
  float hot_ = 0;
  bool are_even_ = false;
};

void judge(const SurveyedImage& image, const Peers& group, const Peers& all, ImageFindings& findings) {
  const auto add = [&](Outliers& kind, float ratio) {
    kind.ids.push_back(image.id);
    kind.worst_ratio = std::max(kind.worst_ratio, ratio);
  };
  // Groups have levels of their own, but they all go into one map.
  if (group.are_enough() && group.median() > 0 && all.median() > 0) {
    const float level = group.median() / all.median();
    if (level > kFarGreyRatio) return add(findings.bright, level);
    if (1 / level > kFarGreyRatio && !image.is_damped) return add(findings.faint, 1 / level);
    if (1 / level > kDampedFaintUnderMedian) return add(findings.faint, 1 / level);
  }
  const Peers& peers = group.are_enough() ? group : all;
  const float brightness = image.contrast.deviation / peers.median();
  const float heat = image.contrast.peak / peers.usual_peak();
  // A hot pixel raises the deviation too, but by far less than the peak.
  if (peers.is_hot(image.contrast) && heat > 2 * brightness) {
    add(findings.hot, heat);
  } else if (peers.is_bright(image.contrast) || peers.is_hot(image.contrast)) {
    add(findings.bright, brightness);
  } else if (peers.is_faint(image)) {
    add(findings.faint, 1 / brightness);
  }
}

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
  const float scale = plan.settings().ctf == CtfMode::weighted ? std::abs(particle.ctf.scale) : 1;
  return {.contrast = contrast,
          .id = particle.id,
          .optics = particle.optics,
          .sum = particle.sum,
          .is_judged = scale != 0,
          .is_peer = scale != 0,
          .is_damped = scale < kLeastUndampedScale || plan.optics()[particle.optics].premultiplied};
}

std::vector<std::uint32_t> ImageFindings::outliers() const {
  std::vector<std::uint32_t> ids;
  for (const Outliers* kind : {&bright, &hot, &faint}) ids.insert(ids.end(), kind->ids.begin(), kind->ids.end());
  std::ranges::sort(ids);
  return ids;
}

std::vector<std::string> ImageFindings::describe_outliers(const ImageNames& names) const {
  std::vector<std::string> lines;
  const auto describe = [&](const Outliers& kind, std::string_view of_one, std::string_view of_several) {
    if (kind.ids.empty()) return;
    const bool one = kind.ids.size() == 1;
    lines.push_back(fmt::format("{} {} ({}{:.6g} times): {}", kind.ids.size(), one ? of_one : of_several,
                                one ? "" : "up to ", std::round(kind.worst_ratio), names(kind.ids)));
  };
  describe(bright, "image is far brighter than its peers", "images are far brighter than their peers");
  describe(hot, "image has a hot pixel, far beyond its peers' extremes",
           "images have a hot pixel, far beyond their peers' extremes");
  describe(faint, "image is far fainter than its peers", "images are far fainter than their peers");
  return lines;
}

std::string ImageFindings::describe_constant(const ImageNames& names) const {
  return fmt::format(
      "{} of {} images {} constant and left out: {}. A failed copy or extraction leaves such images: restore the stack",
      constant.size(), judged, constant.size() == 1 ? "is" : "are", names(constant));
}

ImageFindings survey_images(std::size_t count, const std::function<SurveyedImage(std::size_t)>& image) {
  std::vector<SurveyedImage> images(count);
  for (std::size_t i = 0; i < count; ++i) images[i] = image(i);
  Peers all;
  std::vector<Peers> groups;
  for (const SurveyedImage& own : images) {
    if (own.optics >= groups.size()) groups.resize(own.optics + 1);
    if (own.contrast.is_constant() || !own.is_peer) continue;
    groups[own.optics].count();
    all.count();
  }
  for (std::size_t i = 0; i < count; ++i) {
    const SurveyedImage& own = images[i];
    if (own.contrast.is_constant() || !own.is_peer) continue;
    groups[own.optics].sample(i, own.contrast);
    all.sample(i, own.contrast);
  }
  for (Peers& group : groups) group.find_usual();
  all.find_usual();

  ImageFindings findings;
  for (const SurveyedImage& own : images) {
    if (!own.is_judged) continue;
    ++findings.judged;
    if (own.contrast.is_constant()) {
      findings.constant.push_back(own.id);
    } else {
      judge(own, groups[own.optics], all, findings);
    }
  }
  return findings;
}

}  // namespace recfourier::engine
