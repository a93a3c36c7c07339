#include "recfourier/analysis/audit/shell_weights.hpp"

#include <algorithm>
#include <cmath>
#include <numeric>
#include <utility>

#include "analysis/median.hpp"

namespace recfourier::analysis {
namespace {

/// An image's mean and its ramp lie below it.
constexpr int kFirstShell = 2;
/// The noise that matters is that near the map's resolution, but a level needs this many shells to be steady.
constexpr int kLeastNoiseShells = 16;
/// Of what the images can tell of a scale. The fine shells hold the rest.
constexpr double kCoarseShare = 0.75;

constexpr double kBandPerAngstrom = 0.005;
/// Hexagonal and cubic ice diffract from 3.9 Å on. Rings of the CTF are strong at coarser resolution.
constexpr double kCoarsestRingAngstrom = 6;
/// A ring is compared with the bands this near to it, but for the next one.
constexpr int kSideBands = 6;

double width_of(const Frame& frame) { return frame.box_px * frame.pixel_angstrom; }

}  // namespace

double FitSums::scale() const { return model > 0 ? double{cross} / model : 0; }
double FitSums::error() const { return model > 0 ? std::sqrt(variance) / model : INFINITY; }

NoiseSpectra::NoiseSpectra(const Plan& plan, std::size_t micrographs)
    : width_angstrom_(width_of(plan.frames().front())),
      shells_per_band_(std::max(1, static_cast<int>(std::lround(kBandPerAngstrom * width_angstrom_)))),
      bands_((shell_count(plan.frames().front().box_px) - 1) / shells_per_band_ + 1),
      values_(2 * micrographs * bands_) {}

void NoiseSpectra::add(std::size_t micrograph, int shell, float power, float modes) {
  float* band = &values_[2 * (micrograph * bands_ + shell / shells_per_band_)];
  band[0] += power;
  band[1] += modes;
}

NoiseSpectra::Ring NoiseSpectra::highest_ring(std::size_t micrograph) const {
  const float* bands = &values_[2 * micrograph * bands_];
  const auto level = [&](int from, int to) {
    std::vector<float> powers;
    for (int band = std::max(from, 0); band <= std::min(to, bands_ - 1); ++band) {
      if (bands[2 * band + 1] > 0) powers.push_back(bands[2 * band] / bands[2 * band + 1]);
    }
    return median(std::move(powers));
  };
  Ring highest;
  for (int band = 0; band < bands_; ++band) {
    const double angstrom = width_angstrom_ / ((band + 0.5) * shells_per_band_ - 0.5);
    const double below = level(band - kSideBands, band - 2);
    const double above = level(band + 2, band + kSideBands);
    if (angstrom > kCoarsestRingAngstrom || below <= 0 || above <= 0) continue;
    const double height = level(band, band) / std::max(below, above);
    if (height > highest.height) highest = {height, 1 / std::sqrt(bands[2 * band + 1]), angstrom};
  }
  return highest;
}

ShellWeights::ShellWeights(const Plan& plan, std::vector<double> fsc)
    : plan_(&plan),
      fsc_(std::move(fsc)),
      powers_(shell_count(plan.frames().front().box_px)),
      model_(powers_.size()),
      weights_(powers_.size()),
      last_noise_shell_(std::max(2 * static_cast<int>(fsc_.size()), kLeastNoiseShells)) {
  const Frame& first = plan.frames().front();
  for (const Frame& frame : plan.frames()) {
    const double step = width_of(first) / width_of(frame);
    FrameShells& shells = frames_.emplace_back();
    shells.unit = static_cast<float>(std::pow(step * frame.value_scale / first.value_scale, 2));
    // Frames mostly share their box, and a table may have thousands of them.
    if (const auto* before = &frame - 1; frames_.size() > 1 && before->box_px == frame.box_px) {
      shells.modes = frames_[frames_.size() - 2].modes;
    } else {
      const std::vector<std::uint32_t> starts = ShellSamples(frame.box_px).starts;
      shells.modes.resize(starts.size() - 1);
      std::transform(starts.begin() + 1, starts.end(), starts.begin(), shells.modes.begin(), std::minus<>());
    }
    for (int shell = 0; shell < shell_count(frame.box_px) && std::lround(shell * step) < std::ssize(powers_); ++shell) {
      shells.map_shell.push_back(static_cast<int>(std::lround(shell * step)));
    }
  }
}

void ShellWeights::learn(std::uint32_t optics, std::span<const ShellSums> shells) {
  const FrameShells& frame = frames_[plan_->frame_index(optics)];
  for (std::size_t i = kFirstShell; i < frame.map_shell.size(); ++i) {
    if (!std::isnormal(shells[i].image)) continue;
    powers_[frame.map_shell[i]].push_back(frame.unit * shells[i].image / frame.modes[i]);
    model_[frame.map_shell[i]] += frame.unit * shells[i].model;
  }
}

void ShellWeights::end_learning() {
  std::vector<double> information(std::min(fsc_.size(), weights_.size()));
  for (std::size_t shell = 0; shell < weights_.size(); ++shell) {
    const double power = median(std::move(powers_[shell]));
    weights_[shell] = power > 0 ? static_cast<float>(1 / power) : 0;
    if (shell < information.size() && fsc_[shell] > 0) information[shell] = model_[shell] * weights_[shell];
  }
  // S is the half map H times the FSC f, and 1 - f of |H|² is noise. A mean fit is Σ f |H|² / Σ f² |H|².
  const double total = std::reduce(information.begin(), information.end());
  std::array<double, 2> whole{};
  double before = 0;
  for (int shell = 0; shell < std::ssize(information); ++shell) {
    if (information[shell] == 0) continue;
    const bool is_fine = before >= kCoarseShare * total || shell + 1 == std::ssize(information);
    if (!is_fine) first_fine_shell_ = shell + 1;
    before += information[shell];
    whole.at(is_fine ? 1 : 0) += information[shell] / fsc_[shell];
    own_shares_.at(is_fine ? 1 : 0) += information[shell] / fsc_[shell] * (1 - fsc_[shell]);
  }
  for (const int band : {0, 1}) own_shares_.at(band) /= whole.at(band) > 0 ? whole.at(band) : 1;
}

ImageSums ShellWeights::reduce(std::uint32_t optics, std::span<const ShellSums> shells, NoiseSpectra& spectra,
                               std::size_t micrograph) const {
  const FrameShells& frame = frames_[plan_->frame_index(optics)];
  const auto weight_of = [&](std::size_t i) { return frame.unit * weights_[frame.map_shell[i]]; };
  const auto is_fitted = [&](std::size_t i) { return frame.map_shell[i] < std::ssize(fsc_); };
  FitSums all;
  for (std::size_t i = kFirstShell; i < frame.map_shell.size() && is_fitted(i); ++i) {
    all += {weight_of(i) * shells[i].cross, weight_of(i) * shells[i].model};
  }
  const auto a = static_cast<float>(all.scale());
  const auto left_in = [&](std::size_t i) {
    return std::max(shells[i].image + a * (a * shells[i].model - 2 * shells[i].cross), 0.0F);
  };

  ImageSums sums;
  for (std::size_t i = kFirstShell; i < frame.map_shell.size() && frame.map_shell[i] <= last_noise_shell_; ++i) {
    const float weight = weight_of(i);
    if (weight == 0) continue;
    const float left = weight * left_in(i);
    sums.noise += left;
    sums.noise_modes += frame.modes[i];
    if (!is_fitted(i)) continue;
    const float model = weight * shells[i].model;
    sums.bands.at(frame.map_shell[i] < first_fine_shell_ ? 0 : 1) +=
        {weight * shells[i].cross, model, model * left / (2 * frame.modes[i])};
  }
  sums.noise /= sums.noise_modes;
  // A constant image leaves only rounding, and one with a huge pixel overflows.
  if (!(sums.noise > 1e-12F && sums.noise < 1e12F)) return {};

  if (plan_->optics()[optics].premultiplied) return sums;  // Its noise has the CTF's rings.
  for (std::size_t i = kFirstShell; i < frame.map_shell.size(); ++i) {
    spectra.add(micrograph, frame.map_shell[i], frame.unit / sums.noise * left_in(i), frame.modes[i]);
  }
  return sums;
}

double ShellWeights::first_fine_angstrom() const {
  return width_of(plan_->frames().front()) / std::max(first_fine_shell_, 1);
}

double ShellWeights::finest_angstrom() const {
  return width_of(plan_->frames().front()) / static_cast<double>(fsc_.size() - 1);
}

}  // namespace recfourier::analysis
