#include "analysis/local/windows.hpp"

#include <fmt/core.h>

#include <numbers>
#include <optional>

#include "analysis/curves.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::analysis {
namespace {

constexpr double kRandomizeFromAngstrom = 25;
constexpr double kCoarsestAngstrom = 50;
/// Up to the unmasked resolution. Each costs a transform, and more bring the map no nearer the truth.
constexpr double kBands = 5;

using Sums = std::array<double, 3>;
using MapPair = std::array<cpu::WindowedSpectra::Map, 2>;

/// Together they take no more than a map does, or than 256 MiB.
int worker_count(const Lattice& lattice, int threads) {
  const std::size_t room = std::max(sizeof(float) * lattice.box * lattice.box * lattice.box, std::size_t{256} << 20U);
  return static_cast<int>(std::clamp<std::size_t>(room / cpu::WindowedSpectra::bytes(lattice.small_box), 1, threads));
}

/// Gives the FSC in the shells of the whole box from the transform of a small one. A window's transform is smooth on
/// the scale of the small box's shells, so the voxels near a shell's radius stand for that shell.
class ShellSampler {
 public:
  explicit ShellSampler(const Lattice& lattice) : taps_(lattice.box / 2 + 1), sums_needed_(taps_.size()) {
    constexpr double kHalfWidth = 0.6;  // In shells of the small box.
    const std::vector<int> shell_of = shell_table(lattice.small_box);
    const double ratio = 1.0 * lattice.box / lattice.small_box;
    for (int k_sq = 0; k_sq < std::ssize(shell_of); ++k_sq) {
      if (lattice.small_box == lattice.box) {
        taps_[shell_of[k_sq]].emplace_back(k_sq, 1);
        continue;
      }
      const double radius = std::sqrt(k_sq);
      const int last = std::min(static_cast<int>((radius + kHalfWidth) * ratio), lattice.box / 2);
      for (int shell = std::max(static_cast<int>((radius - kHalfWidth) * ratio), 0); shell <= last; ++shell) {
        const double offset = std::abs(radius - shell / ratio);
        if (offset < kHalfWidth) taps_[shell].emplace_back(k_sq, 1 - offset / kHalfWidth);
      }
    }
    int needed = 1;
    for (std::size_t shell = 0; shell < taps_.size(); ++shell) {
      if (!taps_[shell].empty()) needed = std::max(needed, taps_[shell].back().first + 1);
      sums_needed_[shell] = needed;
    }
  }

  /// Up to `last_shell`.
  std::vector<double> fsc(cpu::WindowedSpectra& spectra, const MapPair& maps, const Voxel& centre,
                          int last_shell) const {
    std::vector<Sums> sums(sums_needed_[last_shell]);
    spectra.cross_power(maps[0], maps[1], centre, sums);
    std::vector<double> curve(last_shell + 1);
    for (int shell = 0; shell <= last_shell; ++shell) {
      CrossPower total;
      for (const auto& [k_sq, weight] : taps_[shell]) total.add({sums[k_sq][0], sums[k_sq][1], sums[k_sq][2]}, weight);
      curve[shell] = total.correlation();
    }
    return curve;
  }

 private:
  std::vector<std::vector<std::pair<int, double>>> taps_;
  std::vector<int> sums_needed_;
};

/// A power of two, which changes no bit of an FSC.
float unit_scale(const Volume& map) {
  float largest = 0;
  const std::size_t stride = map.voxels.size() / 4099 + 1;
  for (std::size_t i = 0; i < map.voxels.size(); i += stride) largest = std::max(largest, std::abs(map.voxels[i]));
  return std::isnormal(largest) ? std::ldexp(1.0F, -std::ilogb(largest)) : 1;
}

/// Each band's mean of the signal's share.
class BandMeans {
 public:
  BandMeans(const Bands& bands, int last_shell)
      : bands_(bands), totals_(sums(std::vector<double>(last_shell + 1, 1))) {}

  /// Of a curve that ends at its resolution.
  std::vector<float> of(std::span<const double> fsc) const {
    std::vector<float> means = sums(fsc);
    for (std::size_t band = 0; band < means.size(); ++band) means[band] /= std::max(totals_[band], 1e-6F);
    return means;
  }

 private:
  std::vector<float> sums(std::span<const double> fsc) const {
    const auto band_below = [&](std::ptrdiff_t shell) { return static_cast<int>(shell / bands_.spacing_shells); };
    std::vector<float> result(band_below(std::ssize(fsc) - 1) + 2);
    for (int shell = 0; shell < std::ssize(fsc); ++shell) {
      for (const int band : {band_below(shell), band_below(shell) + 1}) {
        result[band] += static_cast<float>(bands_.weight(band, shell) * signal_share(fsc[shell]));
      }
    }
    return result;
  }

  Bands bands_;
  std::vector<float> totals_;
};

}  // namespace

Lattice::Lattice(int map_box, double voxel_angstrom, double spacing_angstrom)
    : box(map_box),
      step(static_cast<int>(std::clamp(std::round(spacing_angstrom / voxel_angstrom), 1.0, 2.0 * box))),
      core(static_cast<int>(std::min(std::round(spacing_angstrom / (2 * voxel_angstrom)), 1.0 * box))),
      radius(core + step),
      small_box(std::max(2 * radius, 32)) {
  // The least even length that holds a window and has only the factors that transforms are quick with.
  while (small_box < box && (1 << 12) * 27 * 25 % small_box != 0) small_box += 2;
  if (4 * small_box > 3 * box) small_box = box;  // The saving would not be worth any difference from RELION.
}

std::vector<Voxel> Lattice::centres() const {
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

std::vector<float> Lattice::profile() const {
  std::vector<float> weights(static_cast<std::size_t>(radius) * radius);
  for (std::size_t r_sq = 0; r_sq < weights.size(); ++r_sq) {
    const double fall = std::max(std::sqrt(r_sq) - core, 0.0) / step;
    weights[r_sq] = static_cast<float>(0.5 + 0.5 * std::cos(std::numbers::pi * fall));
  }
  return weights;
}

void check_local_spacing(double spacing_angstrom, int box, double voxel_angstrom) {
  constexpr int kMostWindowsAcross = 128;  // A million in the sphere.
  const int least_step = (box + kMostWindowsAcross - 1) / kMostWindowsAcross;
  if (spacing_angstrom >= (1 - 1e-6) * voxel_angstrom &&
      Lattice(box, voxel_angstrom, spacing_angstrom).step >= least_step)
    return;
  throw UsageError(fmt::format(
      "--local_resolution needs a spacing of at least {:.4g} Å for this map, not {:g}: windows are at least a voxel "
      "apart, and at most {} lie across the box",
      std::ceil(10 * least_step * voxel_angstrom) / 10, spacing_angstrom, kMostWindowsAcross));
}

LocalFscs local_fscs(std::array<const Volume*, 2> halves, std::array<const Spectrum*, 2> spectra, Transform& transform,
                     const FscCurves& fsc, const ValidationSettings& settings) {
  const int box = halves[0]->box;
  const double width_angstrom = box * halves[0]->voxel_angstrom;
  const Lattice lattice(box, halves[0]->voxel_angstrom, settings.local_spacing_angstrom.value());
  const int small_shell = (box + lattice.small_box - 1) / lattice.small_box;
  const int unmasked_shell = last_shell_above(fsc.unmasked, kHalfMapThreshold, fsc.shells);
  LocalFscs result{lattice, {std::max(unmasked_shell / kBands, 1.0 * box / lattice.small_box)}, {}};
  for (const Voxel& centre : lattice.centres()) result.windows.push_back({centre});
  if (result.windows.empty()) return result;

  const int first_random = static_cast<int>(std::min(width_angstrom / kRandomizeFromAngstrom, 1.0 * box));
  std::array<Volume, 2> randomized;
  MapPair masked{};
  MapPair random{};
  Spectrum work(box);
  for (const int half : {0, 1}) {
    randomized[half] = transform.inverse({spectra[half], box / 2, random_phases(box, first_random, half)}, work, 1.0);
    masked[half] = {halves[half], unit_scale(*halves[half])};
    random[half] = {&randomized[half], masked[half].scale};
  }
  work = Spectrum(0);

  const int last_shell = std::min(fsc.shells.last, box / 2);
  const double coarsest_angstrom = std::max(kCoarsestAngstrom, width_angstrom / fsc.shells.last);
  const std::vector<float> profile = lattice.profile();
  const ShellSampler sampler(lattice);
  const BandMeans band_means(result.bands, last_shell);
  const std::vector<std::span<Window>> rows = lattice_rows(std::span(result.windows));
  std::vector<std::optional<cpu::WindowedSpectra>> workers(worker_count(lattice, settings.threads));
  // Neighbours in a row share most of their voxels, and about their resolution.
  parallel_for(static_cast<int>(rows.size()), static_cast<int>(workers.size()), [&](int row, int worker) {
    if (!workers[worker]) workers[worker].emplace(lattice.small_box, profile);
    int resolved = 0;
    for (Window& window : rows[row]) {
      if (worker == 0) settings.poll();  // That is the caller's thread.
      const auto curve_of = [&](const MapPair& maps, int last) {
        return sampler.fsc(*workers[worker], maps, window.centre, last);
      };
      // Only the shells up to the crossing matter, so the others are left out on a guess that changes no bit.
      std::vector<double> curve;
      for (int last = std::min(resolved + resolved / 4 + 7 * small_shell, last_shell);; last = last_shell) {
        curve = curve_of(masked, last);
        resolved = last_shell_above(curve);
        if (resolved + 1 < first_random + kSpreadShells && resolved < last) break;  // As in most of the solvent.
        if (resolved == last && last < last_shell) continue;
        curve = correct_for_mask(curve, curve_of(random, last), first_random);
        resolved = last_shell_above(curve);
        if (resolved < last || last == last_shell) break;
      }
      curve[0] = 1;
      window.frequency_per_angstrom = static_cast<float>(std::max(resolved / width_angstrom, 1 / coarsest_angstrom));
      window.signal_shares = band_means.of(std::span(curve).first(resolved + 1));
    }
  });
  return result;
}

std::size_t local_fscs_bytes(int box, double voxel_angstrom, const ValidationSettings& settings) {
  constexpr std::size_t kNodeBytes = 160;  // A window with a dozen bands, and the filter's values there.
  const Lattice lattice(box, voxel_angstrom, settings.local_spacing_angstrom.value());
  const std::size_t nodes = box / lattice.step + 2;
  return 2 * sizeof(float) * box * box * box + nodes * nodes * nodes * kNodeBytes +
         std::max(Spectrum::bytes(box, box / 2),
                  worker_count(lattice, settings.threads) * cpu::WindowedSpectra::bytes(lattice.small_box));
}

}  // namespace recfourier::analysis
