#include "recfourier/analysis/trial/signs.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "analysis/trial/half_sums.hpp"
#include "recfourier/core/parallel.hpp"

namespace recfourier::trial {
namespace {

constexpr int kBands = 8;
/// Of all the bands together, for each reading. They take 24 bytes each.
constexpr double kMostVoxels = 4e6;
constexpr std::size_t kMostCoefficientsHeld = 1U << 23U;
constexpr std::size_t kFirstRound = 512;
/// Few maps have signal beyond this, whatever their pixel.
constexpr double kFinestAngstrom = 2;

/// The finer two thirds of what the map holds.
Shells fine_shells(const Plan& plan, const Optics& optics) {
  const double width_angstrom = optics.box_px * optics.pixel_angstrom;
  const double limit_angstrom = plan.voxel_angstrom() * plan.grid().size / plan.radius_voxels();
  const double outer = std::min(
      {optics.box_px / 2.0 - 1, width_angstrom / limit_angstrom, std::max(64.0, width_angstrom / kFinestAngstrom)});
  return {outer / 3, outer};
}

/// Thin bands with gaps between them stand for shells that would take too much memory.
std::vector<Shells> bands_of(Shells shells) {
  const double voxels = 2 * std::numbers::pi / 3 * (std::pow(shells.outer, 3) - std::pow(shells.inner, 3));
  const int count = std::clamp(static_cast<int>((shells.outer - shells.inner) / 4), 1, kBands);
  const double step = (shells.outer - shells.inner) / count;
  const double thickness = step * std::min(1.0, kMostVoxels / voxels);
  std::vector<Shells> bands;
  for (int i = count; i > 0; --i) bands.push_back({shells.inner + i * step - thickness, shells.inner + i * step});
  return bands;
}

/// The readings see the same noise, so the error is found from their differences, voxel by voxel.
struct BandTotals {
  BandTotals() = default;
  BandTotals(const HalfSums& one, const HalfSums& other) {
    const auto power = [](const Sums& both) {
      const auto& [a, b] = both;
      if (a.weight * b.weight == 0) return 0.0F;
      return ((a.re * a.re + a.im * a.im) * b.weight / a.weight + (b.re * b.re + b.im * b.im) * a.weight / b.weight) /
             (2 * (a.weight + b.weight));
    };
    one.for_each([&](int x, int y, int z, const Sums& both) {
      const Sums& twin = *other.find(x, y, z);
      const double a = shared_term(both);
      const double b = shared_term(twin);
      first += a;
      second += b;
      difference_sq += (a - b) * (a - b);
      all_power += power(both) + power(twin);
    });
  }

  /// The halves' correlation, which is the same whichever reading is right.
  double weight() const { return all_power > 0 ? std::max(0.0, (first + second) / all_power) : 0; }

  double first = 0;
  double second = 0;
  double difference_sq = 0;
  double all_power = 0;
};

Lead lead_of(std::span<const HalfSums> sums, int threads) {
  std::vector<BandTotals> bands(sums.size() / 2);
  parallel_for(static_cast<int>(bands.size()), threads, [&](int band, int /*worker*/) {
    bands[band] = {sums[2 * band], sums[2 * band + 1]};
  });
  double first = 0;
  double second = 0;
  double variance = 0;
  for (const BandTotals& band : bands) {
    first += band.weight() * band.first;
    second += band.weight() * band.second;
    variance += band.weight() * band.weight() * band.difference_sq;
  }
  const double larger = std::max(first, second);
  if (larger <= 0) return {};
  return {(first - second) / larger, std::sqrt(variance) / larger};
}

}  // namespace

Lead compare_finely(const Plan& plan, std::vector<Entry> entries, const ReadImage& read, const Reading& first,
                    const Reading& second, int threads, Observer& observer) {
  if (entries.size() < kLeastImages) return {};
  const Shells shells = fine_shells(plan, plan.optics()[entries.front().particle.optics]);
  Sample sample(plan, std::move(entries), read, shells, threads);
  std::vector<HalfSums> sums;
  for (const Shells band : bands_of(shells)) sums.insert(sums.end(), 2, HalfSums(band, 1, RoundPart::kept));
  const auto coefficients = static_cast<std::size_t>(1.5 * shells.outer * shells.outer) + 1;
  const std::size_t step = std::clamp<std::size_t>(kMostCoefficientsHeld / coefficients, 32, kFirstRound);

  Lead lead;
  std::size_t taken = 0;
  for (std::size_t round = kFirstRound; taken < sample.size(); round *= 2) {
    while (taken < std::min(round, sample.size())) {
      observer.poll();
      const std::span<const Spectrum> spectra = sample.spectra(taken, taken + step);
      parallel_for(static_cast<int>(sums.size()), threads, [&](int index, int /*worker*/) {
        sums[index].insert(sample, spectra, index % 2 == 0 ? first : second);
      });
      sample.forget();
      taken = std::min(taken + step, sample.size());
    }
    lead = lead_of(sums, threads);
    lead.images = taken;
    // It is looked at several times, so it takes more than three errors to end early.
    if (std::abs(lead.value) > 5 * lead.error || std::abs(lead.value) + 3 * lead.error < 0.01) break;
  }
  return lead;
}

}  // namespace recfourier::trial
