#include "analysis/local_resolution.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <cmath>
#include <numbers>
#include <numeric>

#include "analysis/curves.hpp"
#include "analysis/spectrum.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::analysis {
namespace {

constexpr double kRandomizeFromAngstrom = 25;
constexpr double kCoarsestAngstrom = 50;

using Voxel = std::array<int, 3>;

/// Lengths are in voxels.
struct Lattice {
  Lattice(int map_box, double voxel_angstrom, double spacing_angstrom)
      : box(map_box),
        step(static_cast<int>(std::clamp(std::round(spacing_angstrom / voxel_angstrom), 1.0, 2.0 * box))),
        core(static_cast<int>(std::min(std::round(spacing_angstrom / (2 * voxel_angstrom)), 1.0 * box))),
        radius(core + step) {
    // The least even length that holds a window and has only the factors that FFTW is quick with.
    small_box = std::max(2 * radius, 32);
    while (small_box < box && (1 << 12) * 27 * 25 % small_box != 0) small_box += 2;
    if (4 * small_box > 3 * box) small_box = box;  // The saving would not be worth any difference from RELION.
  }

  std::vector<Voxel> centres() const {
    std::vector<Voxel> found;
    const int reach = box / 2 - core;
    const auto squared = [this](int i) { return (i - box / 2) * (i - box / 2); };
    for (int z = 0; z < box; z += step) {
      for (int y = 0; y < box; y += step) {
        for (int x = 0; x < box; x += step) {
          if (std::sqrt(squared(x) + squared(y) + squared(z)) < reach) found.push_back({x, y, z});
        }
      }
    }
    return found;
  }

  std::size_t worker_bytes() const {
    return 2 * Spectrum::bytes(small_box, small_box / 2) + Transform::bytes(small_box, 1);
  }
  /// Together they take no more than a map does, or than 256 MiB.
  int workers(int threads) const {
    const std::size_t room = std::max(sizeof(float) * box * box * box, std::size_t{256} << 20U);
    return static_cast<int>(std::clamp<std::size_t>(room / worker_bytes(), 1, threads));
  }

  int box;
  int step;
  int core;
  int radius;
  int small_box = 0;
};

/// 1 in its core, and then a raised cosine. It is cut off at the faces of the box.
class Window {
 public:
  explicit Window(const Lattice& lattice) : box_(lattice.box), weights_(lattice.radius * lattice.radius) {
    for (std::size_t r_sq = 0; r_sq < weights_.size(); ++r_sq) {
      const double fall = std::max(std::sqrt(r_sq) - lattice.core, 0.0) / lattice.step;
      weights_[r_sq] = static_cast<float>(0.5 + 0.5 * std::cos(std::numbers::pi * fall));
    }
  }

  /// Calls visit(x, weight) for the voxels of a row of the map that the window around `centre` covers.
  template <class Visit>
  void along_row(const Voxel& centre, int y, int z, Visit visit) const {
    const int yz_sq = (y - centre[1]) * (y - centre[1]) + (z - centre[2]) * (z - centre[2]);
    if (yz_sq >= std::ssize(weights_)) return;
    const int reach = static_cast<int>(std::sqrt(std::ssize(weights_) - 1 - yz_sq));
    const int middle = centre[0];
    const int last = std::min(middle + reach, box_ - 1);
    for (int x = std::max(middle - reach, 0); x <= last; ++x) visit(x, weights_[yz_sq + (x - middle) * (x - middle)]);
  }

 private:
  int box_;
  std::vector<float> weights_;
};

/// Gives the FSC in the shells of the whole box from the transform of a small one. A window's transform is smooth on
/// the scale of the small box's shells, so the voxels near a shell's radius stand for that shell.
class ShellSampler {
 public:
  explicit ShellSampler(const Lattice& lattice) : bin_of_(shell_table(lattice.small_box)), taps_(lattice.box / 2 + 1) {
    if (lattice.small_box == lattice.box) {
      for (int shell = 0; shell < std::ssize(taps_); ++shell) taps_[shell] = {{shell, 1}};
      return;
    }
    std::iota(bin_of_.begin(), bin_of_.end(), 0);
    constexpr double kHalfWidth = 0.6;  // In shells of the small box.
    for (int k_sq = 0; k_sq < std::ssize(bin_of_); ++k_sq) {
      for (int shell = 0; shell < std::ssize(taps_); ++shell) {
        const double offset = std::abs(std::sqrt(k_sq) - 1.0 * shell * lattice.small_box / lattice.box);
        if (offset < kHalfWidth) taps_[shell].emplace_back(k_sq, 1 - offset / kHalfWidth);
      }
    }
  }

  std::vector<double> fsc(const Spectrum& a, const Spectrum& b) const {
    std::vector<CrossPower> bins(bin_of_.back() + 1);
    for (int z = 0; z < a.box(); ++z) add_cross_power(a, b, z, bin_of_, bins);
    std::vector<CrossPower> shells(taps_.size());
    for (std::size_t shell = 0; shell < taps_.size(); ++shell) {
      for (const auto& [bin, weight] : taps_[shell]) shells[shell].add(bins[bin], weight);
    }
    return correlations(shells);
  }

 private:
  std::vector<int> bin_of_;
  std::vector<std::vector<std::pair<int, double>>> taps_;
};

/// One thread's small boxes.
class WindowedPair {
 public:
  WindowedPair(int box, int threads) : transform_(box, threads), spectra_{Spectrum(box), Spectrum(box)} {}

  std::vector<double> fsc(const Volume& a, const Volume& b, const Voxel& centre, const Window& window,
                          const ShellSampler& sampler) {
    const int box = spectra_[0].box();
    Voxel corner{};
    for (int axis = 0; axis < 3; ++axis) corner[axis] = std::clamp(centre[axis] - box / 2, 0, a.box - box);
    for (const int half : {0, 1}) {
      const auto fill = [&](int y, int z, float* row) {
        const float* values = row_of(half == 0 ? a : b, corner[1] + y, corner[2] + z);
        std::fill_n(row, box, 0.0F);
        window.along_row(centre, corner[1] + y, corner[2] + z,
                         [&](int x, float weight) { row[x - corner[0]] = weight * values[x]; });
      };
      transform_.forward(fill, spectra_[half]);
    }
    return sampler.fsc(spectra_[0], spectra_[1]);
  }

 private:
  Transform transform_;
  std::array<Spectrum, 2> spectra_;
};

std::array<Volume, 2> randomized_halves(const Volume& half1, const Volume& half2, int first_shell, int threads) {
  Transform transform(half1.box, threads);
  Spectrum spectrum(half1.box);
  std::array<Volume, 2> randomized;
  for (const int half : {0, 1}) {
    transform.forward(half == 0 ? half1 : half2, spectrum);
    randomize_phases(spectrum, first_shell, half, threads);
    randomized[half] = transform.inverse(spectrum, half1.box / 2, half1.voxel_angstrom);
  }
  return randomized;
}

/// 1 / resolution in each window.
std::vector<float> window_frequencies(const Volume& half1, const Volume& half2, const Lattice& lattice,
                                      std::span<const Voxel> centres, const ValidationSettings& settings) {
  const double width_angstrom = half1.box * half1.voxel_angstrom;
  const int first_shell = static_cast<int>(std::min(width_angstrom / kRandomizeFromAngstrom, 1.0 * half1.box));
  const std::array<Volume, 2> randomized = randomized_halves(half1, half2, first_shell, settings.threads);
  const double coarsest_angstrom = std::max(kCoarsestAngstrom, width_angstrom / settings.last_shell);
  const Window window(lattice);
  const ShellSampler sampler(lattice);
  const int workers = lattice.workers(settings.threads);
  std::vector<std::optional<WindowedPair>> pairs(workers);
  std::vector<float> frequencies(centres.size());
  parallel_for(static_cast<int>(centres.size()), workers, [&](int index, int worker) {
    if (worker == 0) settings.poll();  // That is the caller's thread.
    if (!pairs[worker]) pairs[worker].emplace(lattice.small_box, workers == 1 ? settings.threads : 1);
    const std::vector<double> masked = pairs[worker]->fsc(half1, half2, centres[index], window, sampler);
    const std::vector<double> random =
        pairs[worker]->fsc(randomized[0], randomized[1], centres[index], window, sampler);
    const int last_shell = last_shell_above(correct_for_mask(masked, random, first_shell), kHalfMapThreshold,
                                            {.last = settings.last_shell});
    frequencies[index] = static_cast<float>(std::max(last_shell / width_angstrom, 1 / coarsest_angstrom));
  });
  return frequencies;
}

}  // namespace

void check_local_spacing(double spacing_angstrom, int box, double voxel_angstrom) {
  constexpr int kMostWindowsAcross = 128;  // A million in the sphere, at a millisecond each.
  const int least_step = (box + kMostWindowsAcross - 1) / kMostWindowsAcross;
  if (spacing_angstrom >= (1 - 1e-6) * voxel_angstrom &&
      Lattice(box, voxel_angstrom, spacing_angstrom).step >= least_step)
    return;
  throw UsageError(fmt::format(
      "--local_resolution needs a spacing of at least {:.4g} Å for this map, not {:g}: windows are at least a voxel "
      "apart, and at most {} lie across the box",
      std::ceil(10 * least_step * voxel_angstrom) / 10, spacing_angstrom, kMostWindowsAcross));
}

Volume local_resolution(const Volume& half1, const Volume& half2, const ValidationSettings& settings) {
  const int box = half1.box;
  const Lattice lattice(box, half1.voxel_angstrom, settings.local_spacing_angstrom.value());
  const std::vector<Voxel> centres = lattice.centres();
  if (centres.empty()) return {};
  const std::vector<float> frequencies = window_frequencies(half1, half2, lattice, centres, settings);

  const Window window(lattice);
  Volume result(box, half1.voxel_angstrom);
  parallel_for(box, settings.threads, [&](int z, int /*worker*/) {
    float* weights = &result.at(0, 0, z);
    std::vector<float> weighted(static_cast<std::size_t>(box) * box);
    for (std::size_t i = 0; i < centres.size(); ++i) {
      const Voxel& centre = centres[i];
      if (std::abs(z - centre[2]) >= lattice.radius) continue;
      for (int y = std::max(centre[1] - lattice.radius, 0); y < std::min(centre[1] + lattice.radius, box); ++y) {
        window.along_row(centre, y, z, [&, frequency = frequencies[i]](int x, float weight) {
          weights[y * box + x] += weight;
          weighted[y * box + x] += weight * frequency;
        });
      }
    }
    for (std::size_t i = 0; i < weighted.size(); ++i) weights[i] = weighted[i] > 0 ? weights[i] / weighted[i] : 0;
  });
  return result;
}

std::size_t local_resolution_bytes(int box, double voxel_angstrom, const ValidationSettings& settings) {
  const Lattice lattice(box, voxel_angstrom, settings.local_spacing_angstrom.value());
  return 2 * sizeof(float) * box * box * box + Transform::bytes(box, settings.threads) +
         std::max(Spectrum::bytes(box, box / 2), lattice.workers(settings.threads) * lattice.worker_bytes());
}

std::optional<LocalSpread> local_spread(const Volume& resolutions, const Volume& mask) {
  const int step = (resolutions.box + 63) / 64;  // The map is smooth.
  std::vector<float> values;
  for (int z = 0; z < resolutions.box; z += step) {
    for (int y = 0; y < resolutions.box; y += step) {
      for (int x = 0; x < resolutions.box; x += step) {
        const float value = resolutions.at(x, y, z);
        if (value > 0 && (mask.box == 0 || mask.at(x, y, z) > 0.5F)) values.push_back(value);
      }
    }
  }
  if (values.empty()) return std::nullopt;
  std::ranges::sort(values);
  return LocalSpread{values[values.size() / 20], values[values.size() / 2], values[values.size() * 19 / 20]};
}

}  // namespace recfourier::analysis
