#pragma once

// From the sums in each shell of an image to the few numbers that the audit keeps of it.

#include <array>
#include <cstdint>
#include <span>
#include <vector>

#include "recfourier/core/plan.hpp"
#include "recfourier/core/projector.hpp"

namespace recfourier::analysis {

/// Of the fit X = a S over some shells, each divided by the images' usual power in it. Sums of these add up.
struct FitSums {
  float cross = 0;
  float model = 0;
  float variance = 0;  ///< Of `cross`, from what the fit leaves in each shell.

  FitSums& operator+=(const FitSums& other) {
    return *this = {cross + other.cross, model + other.model, variance + other.variance};
  }
  double scale() const;  ///< 0 without a model.
  double error() const;
};

struct ImageSums {
  std::array<FitSums, 2> bands{};  ///< The coarse shells, and the fine ones.
  float noise = 0;                 ///< The mean power that the fit leaves, over the usual one. 0 if it has none.
  float noise_modes = 0;           ///< The Fourier coefficients that this is the mean of.
};

/// The power that the fits leave, in bands of frequency that are about as wide as a ring of ice.
class NoiseSpectra {
 public:
  NoiseSpectra(const Plan& plan, std::size_t micrographs);

  void add(std::size_t micrograph, int shell, float power, float modes);
  /// For adding those of several processes.
  std::span<float> values() { return values_; }

  struct Ring {
    double height = 0;  ///< Over the power on its higher side. 0 if the pixels are too coarse to tell.
    double error = 0;
    double angstrom = 0;
  };
  Ring highest_ring(std::size_t micrograph) const;

 private:
  double width_angstrom_;
  int shells_per_band_;
  int bands_;
  std::vector<float> values_;  ///< [micrograph][band][power, modes].
};

/// How much each shell counts in the fits of one class. A shell is the map's, whatever an image's box and pixel are.
class ShellWeights {
 public:
  /// `fsc` is the Reference's. The plan must outlive this.
  ShellWeights(const Plan& plan, std::vector<double> fsc);

  /// Give it a sample of the images, and then call end_learning().
  void learn(std::uint32_t optics, std::span<const ShellSums> shells);
  void end_learning();

  /// Also adds the image's noise to its micrograph's.
  ImageSums reduce(std::uint32_t optics, std::span<const ShellSums> shells, NoiseSpectra& spectra,
                   std::size_t micrograph) const;

  /// For each band, the share of a mean fit that comes from an image's own noise in its half map.
  const std::array<double, 2>& own_shares() const { return own_shares_; }
  double first_fine_angstrom() const;
  double finest_angstrom() const;

 private:
  struct FrameShells {
    std::vector<int> map_shell;  ///< Of each of the image's that the map has.
    std::vector<float> modes;
    float unit;  ///< Brings a power to that of the first frame's images.
  };

  const Plan* plan_;
  std::vector<double> fsc_;
  std::vector<FrameShells> frames_;
  std::vector<std::vector<float>> powers_;  ///< The sample's, by shell.
  std::vector<double> model_;               ///< The sample's total.
  std::vector<float> weights_;
  int first_fine_shell_ = 0;
  int last_noise_shell_;
  std::array<double, 2> own_shares_{};
};

}  // namespace recfourier::analysis
