#include <algorithm>
#include <cmath>

#include "analysis/median.hpp"
#include "recfourier/analysis/audit/judgement.hpp"

namespace recfourier::analysis {
namespace {

constexpr double kLargestScale = 2.5;
/// So that an image with hardly any noise cannot outweigh the rest.
constexpr double kLeastNoisePower = 0.25;
/// Every image stays in the map, and so in its counts and its checks.
constexpr double kLeastWeight = 0.01;

bool is_measured(const ImageSums& sums) { return sums.noise > 0 && sums.bands[0].model + sums.bands[1].model > 0; }

/// Values that scatter about 1, partly by their own errors.
class Scatter {
 public:
  void add(double value, double variance, double weight) {
    excess_ += weight * (std::pow(std::clamp(value - 1, -kLargestScale, kLargestScale), 2) - variance);
    weight_ += weight;
  }
  /// The best linear estimate of the true value.
  double shrunk(double value, double variance) const {
    const double true_variance = std::max(excess_ / weight_, 0.0);
    return true_variance > 0 ? 1 + (value - 1) * true_variance / (true_variance + variance) : 1;
  }

 private:
  double excess_ = 0;
  double weight_ = 0;
};

/// A loud image counts less in a mean. A quiet one does not count more, since it may be a damaged one.
double say_of(const ImageSums& sums) { return 1 / std::max(sums.noise, 1.0F); }

FitSums scaled(const FitSums& sums, double say, double grey_scale) {
  return {static_cast<float>(say * grey_scale * sums.cross),
          static_cast<float>(say * grey_scale * grey_scale * sums.model),
          static_cast<float>(std::pow(say * grey_scale, 2) * sums.variance)};
}

struct Total {
  double cross = 0;
  double model = 0;

  void add(const FitSums& sums) { *this = {cross + sums.cross, model + sums.model}; }
  double scale() const { return model > 0 ? cross / model : 0; }
};

}  // namespace

void add_image(ImageSums& particle, const ImageSums& image) {
  if (image.noise == 0) return;
  for (const int band : {0, 1}) particle.bands.at(band) += image.bands.at(band);
  particle.noise_modes += image.noise_modes;
  particle.noise += (image.noise - particle.noise) * (image.noise_modes / particle.noise_modes);
}

ClassFit fit_class(std::span<ImageSums> particles, const std::array<double, 2>& own_shares) {
  std::vector<float> noises;
  for (const ImageSums& sums : particles) {
    if (is_measured(sums)) noises.push_back(sums.noise);
  }
  const auto usual_noise = static_cast<float>(median(std::move(noises)));
  std::array<Total, 2> bands;
  for (ImageSums& sums : particles) {
    if (!is_measured(sums)) sums = {};
    if (sums.noise > 0) sums.noise /= usual_noise;
    for (const int band : {0, 1}) bands.at(band).add(scaled(sums.bands.at(band), say_of(sums), 1));
  }

  // Without what its own noise adds, junk has a scale of 0.
  const std::array own_scales{own_shares[0] * bands[0].scale(), own_shares[1] * bands[1].scale()};
  const double model = bands[0].model + bands[1].model;
  ClassFit fit{std::vector<ImageFit>(particles.size())};
  if (model == 0) return fit;
  fit.grey_scale = ((1 - own_shares[0]) * bands[0].cross + (1 - own_shares[1]) * bands[1].cross) / model;
  if (fit.grey_scale == 0) return fit;

  Scatter scales;
  Scatter powers;
  for (std::size_t i = 0; i < particles.size(); ++i) {
    ImageSums& sums = particles[i];
    if (sums.noise == 0) continue;
    FitSums all;
    for (const int band : {0, 1}) {
      FitSums& own = sums.bands.at(band);
      own.cross -= static_cast<float>(own_scales.at(band) * own.model);
      all += scaled(own, 1, fit.grey_scale);
      own = scaled(own, say_of(sums), bands.at(band).scale() - own_scales.at(band));
    }
    fit.particles[i] = {static_cast<float>(all.scale()), static_cast<float>(all.error()), std::sqrt(sums.noise)};
    const double variance = std::pow(all.error(), 2);
    scales.add(all.scale(), variance, 1 / std::pow(variance + 0.1, 2));
    powers.add(sums.noise, 1 / sums.noise_modes, 1);
  }

  for (std::size_t i = 0; i < particles.size(); ++i) {
    ImageFit& own = fit.particles[i];
    if (particles[i].noise == 0) {
      own = {.scale = 0, .noise = 0, .shrunk_scale = 0, .weight = kLeastWeight};
      continue;
    }
    const double scale = std::clamp(scales.shrunk(own.scale, std::pow(own.scale_error, 2)), 0.0, kLargestScale);
    const double power = std::max(powers.shrunk(particles[i].noise, 1 / particles[i].noise_modes), kLeastNoisePower);
    own.shrunk_scale = static_cast<float>(scale);
    own.weight = static_cast<float>(std::max(scale, kLeastWeight) / power);
  }
  return fit;
}

ScaleSummary summarize_scales(std::span<const ParticleFit> particles) {
  std::vector<float> errors;
  std::size_t low = 0;
  for (const ParticleFit& particle : particles) {
    if (particle.scale_error == kUnknownScaleError) continue;
    errors.push_back(particle.scale_error);
    if (particle.scale < kLowScale) ++low;
  }
  return {errors.size(), low, median(errors)};
}

double scale_spread(std::span<const ParticleFit> particles) {
  double squares = 0;
  double count = 0;
  for (const ParticleFit& particle : particles) {
    if (particle.scale_error == kUnknownScaleError) continue;
    squares += std::pow(std::clamp(particle.scale - 1.0, -kLargestScale, kLargestScale), 2);
    ++count;
  }
  return count > 0 ? std::sqrt(squares / count) : 0;
}

}  // namespace recfourier::analysis
