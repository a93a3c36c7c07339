#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <cmath>
#include <string_view>
#include <utility>

#include "analysis/median.hpp"
#include "recfourier/analysis/audit/judgement.hpp"

namespace recfourier::analysis {
namespace {

// A micrograph is named only for what is both large and sure.
constexpr double kWeakShare = 0.6;
constexpr double kBlurredShare = 0.8;
constexpr double kSureDeviations = 3;
constexpr double kIceRing = 1.25;
constexpr double kSureRingErrors = 5;

constexpr double kNoFitScale = 0.15;
constexpr double kNoFitErrors = 5;

struct Figure {
  double value = 0;
  double error = INFINITY;
};

/// The usual value of a figure, and how micrographs scatter about it.
class Norm {
 public:
  explicit Norm(std::span<const Figure> figures) {
    std::vector<double> values;
    for (const Figure& figure : figures) {
      if (std::isfinite(figure.error)) values.push_back(figure.value);
    }
    usual_ = median(values);
    for (double& value : values) value = std::abs(value - usual_);
    deviation_ = 1.4826 * median(std::move(values));
  }

  bool is_low(const Figure& figure, double share) const {
    return figure.value < share * usual_ &&
           usual_ - figure.value > kSureDeviations * std::max(figure.error, deviation_);
  }

 private:
  double usual_;
  double deviation_;
};

}  // namespace

void GroupSums::add(const ImageSums& sums, const ImageFit& fit) {
  if (fit.scale_error == kUnknownScaleError) return;
  ++particles_;
  for (const int band : {0, 1}) bands_.at(band) += sums.bands.at(band);
  log_noise_ += std::log(fit.noise);
}

FitSums GroupSums::all() const { return FitSums(bands_[0]) += bands_[1]; }
double GroupSums::scale() const { return all().scale(); }
double GroupSums::noise() const { return std::exp(log_noise_ / static_cast<double>(particles_)); }

bool GroupSums::fits_nothing(double spread) const {
  const double error = all().error();
  // A wrong defocus spoils the fine shells alone, and a dim stack has as little noise as signal.
  const double best = std::max(scale(), bands_[0].scale());
  return particles_ > 0 && best < std::max(kNoFitScale * std::min(noise(), 1.0), 2 * error) &&
         1 - best > kNoFitErrors * std::max(error, spread / std::sqrt(particles_));
}

std::vector<MicrographFit> rank_micrographs(std::span<const GroupSums> groups, std::span<const std::string> names,
                                            const NoiseSpectra& spectra, double spread) {
  std::vector<Figure> strengths(groups.size());
  std::vector<Figure> sharpnesses(groups.size());
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const GroupSums& group = groups[i];
    if (group.particles_ == 0) continue;
    const auto& [coarse, fine] = group.bands_;
    const double error = std::max(coarse.error(), spread / std::sqrt(group.particles_));
    strengths[i] = {coarse.scale() / group.noise(), error / group.noise()};
    if (coarse.scale() < kSureDeviations * coarse.error()) continue;
    sharpnesses[i] = {fine.scale() / coarse.scale(), std::hypot(fine.error(), coarse.error()) / coarse.scale()};
  }
  const Norm strength(strengths);
  const Norm sharpness(sharpnesses);

  std::vector<MicrographFit> ranked;
  for (std::size_t i = 0; i < groups.size(); ++i) {
    const GroupSums& group = groups[i];
    if (group.particles_ == 0) continue;
    MicrographFit& fit = ranked.emplace_back(MicrographFit{
        names[i], group.particles_, group.scale(), group.bands_[0].scale(), group.bands_[1].scale(), group.noise()});
    std::vector<std::string_view> faults;
    if (strength.is_low(strengths[i], kWeakShare)) faults.emplace_back("weak");
    if (sharpness.is_low(sharpnesses[i], kBlurredShare)) faults.emplace_back("blurred");
    if (const NoiseSpectra::Ring ring = spectra.highest_ring(i); ring.height > 0) {
      fit.ice_ring = ring.height;
      fit.ice_ring_angstrom = ring.angstrom;
      if (ring.height > std::max(kIceRing, 1 + kSureRingErrors * ring.error)) faults.emplace_back("ice");
    }
    fit.verdict = faults.empty() ? "sound" : fmt::format("{}", fmt::join(faults, "+"));
  }
  std::ranges::stable_sort(ranked, {},
                           [](const MicrographFit& fit) { return std::pair(fit.is_sound(), fit.scale / fit.noise); });
  return ranked;
}

}  // namespace recfourier::analysis
