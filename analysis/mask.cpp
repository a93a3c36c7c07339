#include "analysis/mask.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <limits>
#include <numbers>
#include <numeric>

#include "analysis/curves.hpp"
#include "analysis/regions.hpp"

namespace recfourier::analysis {
namespace {

constexpr double kFilterAngstrom = 15;
constexpr int kExtendVoxels = 3;
constexpr int kEdgeVoxels = 6;
/// Of the box's length. Towards its ends a helix is smeared by the errors of the angles, and then fades.
constexpr double kHelixShare = 0.3;

// A byte for each voxel holds its squared distance from the seed.
using Bytes = HostArray<std::uint8_t>;
constexpr std::uint8_t kSeed = 0;
constexpr std::uint8_t kFar = 102;

int filter_shell(int box, double voxel_angstrom) {
  return static_cast<int>(std::nearbyint(box * voxel_angstrom / kFilterAngstrom));
}

int filter_reach(int box, double voxel_angstrom) { return std::min(filter_shell(box, voxel_angstrom) + 1, box / 2); }

/// The voxels that the statistics and the seed use: those nearer than box / 2 to the centre.
struct Region {
  int box;
  bool helix;

  /// The first x of a row, and how many follow.
  std::pair<int, int> extent(int y, int z) const {
    const int centre = box / 2;
    const double room_sq = box * box / 4.0 - (y - centre) * (y - centre) - (z - centre) * (z - centre);
    if (room_sq <= 0 || (helix && std::abs(z - centre) > kHelixShare / 2 * box)) return {0, 0};
    const int reach = static_cast<int>(std::ceil(std::sqrt(room_sq))) - 1;
    return {centre - reach, 2 * reach + 1};
  }
  std::span<const float> of(const float* row, int y, int z) const {
    const auto [first, count] = extent(y, z);
    return {row + first, static_cast<std::size_t>(count)};
  }
};

/// Counts the region's voxels in bin_of(value), and passes over those for which that is `bins`.
template <class BinOf>
std::vector<std::size_t> histogram(const Volume& map, Region region, int bins, int threads, BinOf bin_of) {
  const std::size_t stride = bins + 16;  // No two workers share a cache line.
  HostArray<std::size_t> counts(threads * stride);
  parallel_for(map.box, threads, [&](int z, int worker) {
    std::size_t* own = &counts[worker * stride];
    for (int y = 0; y < map.box; ++y) {
      for (const float value : region.of(row_of(map, y, z), y, z)) ++own[bin_of(value)];
    }
  });
  std::vector<std::size_t> total(bins);
  for (int worker = 0; worker < threads; ++worker) {
    std::transform(total.begin(), total.end(), &counts[worker * stride], total.begin(), std::plus{});
  }
  return total;
}

/// By the high and then the low half of the bits, which needs no copy of the map.
float median(const Volume& map, Region region, int threads) {
  constexpr std::uint32_t kBins = 1U << 16U;
  constexpr std::uint32_t kSign = 1U << 31U;
  const auto key_of = [](float value) {  // It rises with the value.
    const auto bits = std::bit_cast<std::uint32_t>(value);
    return bits ^ ((0U - (bits >> 31U)) | kSign);
  };
  const std::vector high = histogram(map, region, kBins, threads, [&](float value) { return key_of(value) / kBins; });
  std::size_t rank = std::reduce(high.begin(), high.end()) / 2;
  const auto select = [&rank](const std::vector<std::size_t>& counts) {
    std::uint32_t bin = 0;
    while (rank >= counts.at(bin)) rank -= counts[bin++];
    return bin;
  };
  const std::uint32_t base = select(high) * kBins;
  const std::uint32_t key = base + select(histogram(map, region, kBins, threads, [&](float value) {
                              return std::min(key_of(value) - base, kBins);
                            }));
  return std::bit_cast<float>((key & kSign) != 0 ? key ^ kSign : ~key);
}

struct Moments {
  double count = 0, sum = 0, squares = 0, cubes = 0;
  float lowest = 0, highest = 0;  ///< With 0 among the values.

  void add(std::span<const float> values, float origin) {
    double first = 0;
    double second = 0;
    double third = 0;
    float low = lowest;
    float high = highest;
#pragma omp simd reduction(+ : first, second, third) reduction(min : low) reduction(max : high)
    for (std::size_t i = 0; i < values.size(); ++i) {  // NOLINT(modernize-loop-convert)
      const float offset = values[i] - origin;
      low = offset < low ? offset : low;
      high = offset > high ? offset : high;
      const double value = offset;
      first += value;
      second += value * value;
      third += value * value * value;
    }
    *this = *this + Moments{static_cast<double>(values.size()), first, second, third, low, high};
  }
  Moments operator+(const Moments& other) const {
    return {count + other.count,
            sum + other.sum,
            squares + other.squares,
            cubes + other.cubes,
            std::min(lowest, other.lowest),
            std::max(highest, other.highest)};
  }
};

Moments total(const std::vector<Moments>& planes) { return std::accumulate(planes.begin(), planes.end(), Moments{}); }

/// How many bins lie below the cut that gives the largest variance between the two classes.
int otsu_cut(const std::vector<std::size_t>& counts) {
  double all = 0;
  double all_moment = 0;
  for (std::size_t bin = 0; bin < counts.size(); ++bin) {
    all += static_cast<double>(counts[bin]);
    all_moment += static_cast<double>(counts[bin] * bin);
  }
  double below = 0;
  double moment = 0;
  double best = 0;
  int cut = 1;
  for (int bin = 0; bin + 1 < std::ssize(counts); ++bin) {
    below += static_cast<double>(counts[bin]);
    moment += static_cast<double>(counts[bin] * bin);
    if (below == 0 || below == all) continue;
    const double variance = std::pow(all_moment * below / all - moment, 2) / (below * (all - below));
    if (variance > best) std::tie(best, cut) = std::pair(variance, bin + 1);
  }
  return cut;
}

/// Appends the runs of a row whose height exceeds `likely`, and marks those where it exceeds `sure`.
template <class Height>
void add_runs(std::span<const float> row, int y, int first_x, Height height, float likely, float sure,
              std::vector<Run>& runs) {
  const auto above = [&](float level) { return [=](float value) { return height(value) > level; }; };
  if (std::ranges::count_if(row, above(likely)) == 0) return;  // Unlike the search, counting is vectorised.
  const auto x_of = [&](auto place) { return first_x + static_cast<int>(place - row.begin()); };
  for (auto end = row.begin(), first = end; (first = std::find_if(end, row.end(), above(likely))) != row.end();) {
    end = std::find_if_not(first, row.end(), above(likely));
    runs.push_back({y, x_of(first), x_of(end), std::any_of(first, end, above(sure))});
  }
}

/// out[i] = min(out[i], in[i] + step²)
void relax(std::uint8_t* __restrict out, const std::uint8_t* __restrict in, int count, int step) {
  const auto cost = static_cast<std::uint8_t>(step * step);
  for (int i = 0; i < count; ++i) out[i] = std::min(out[i], static_cast<std::uint8_t>(in[i] + cost));
}

/// Relaxes `count` bytes against those that lie up to `limit` - 1 strides to either side.
void relax_along(std::uint8_t* values, int count, int stride, int limit, std::vector<std::uint8_t>& before) {
  before.assign(values, values + count);
  for (int step = 1; step < limit && step * stride < count; ++step) {
    relax(values, &before[step * stride], count - step * stride, step);
    relax(values + step * stride, before.data(), count - step * stride, step);
  }
}

/// Gives each voxel its squared distance from the nearest 0, or at least limit² if it is that far.
/// A squared distance is a sum over the axes, so one axis can be done at a time.
void measure_distances(Bytes& values, int box, int limit, int threads) {
  const auto row = [&](int y, int z) { return &values[(static_cast<std::size_t>(z) * box + y) * box]; };
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    std::vector<std::uint8_t> before;
    for (int y = 0; y < box; ++y) relax_along(row(y, z), box, 1, limit, before);
    relax_along(row(0, z), box * box, box, limit, before);
  });
  parallel_for(box, threads, [&](int y, int /*worker*/) {
    std::vector<std::uint8_t> before;
    std::vector<std::uint8_t> sheet(static_cast<std::size_t>(box) * box);
    for (int z = 0; z < box; ++z) std::copy_n(row(y, z), box, &sheet[z * box]);
    relax_along(sheet.data(), box * box, box, limit, before);
    for (int z = 0; z < box; ++z) std::copy_n(&sheet[z * box], box, row(y, z));
  });
}

void soften(Bytes& seed, Volume& mask, int threads) {
  const std::size_t plane = seed.size() / mask.box;
  measure_distances(seed, mask.box, kExtendVoxels, threads);
  parallel_for(mask.box, threads, [&](int z, int /*worker*/) {
    for (std::uint8_t& value : std::span(&seed[z * plane], plane)) {
      value = value < kExtendVoxels * kExtendVoxels ? kSeed : kFar;
    }
  });
  measure_distances(seed, mask.box, kEdgeVoxels, threads);
  std::array<float, kFar + 1> edge{};
  for (int distance_sq = 0; distance_sq < kEdgeVoxels * kEdgeVoxels; ++distance_sq) {
    edge[distance_sq] =
        static_cast<float>(0.5 + 0.5 * std::cos(std::numbers::pi * std::sqrt(distance_sq) / kEdgeVoxels));
  }
  parallel_for(mask.box, threads, [&](int z, int /*worker*/) {
    for (std::size_t i = z * plane; i < (z + 1) * plane; ++i) mask.voxels[i] = edge[seed[i]];
  });
}

/// The filtered mean of the halves, and the standard deviation of their filtered half difference.
std::pair<Volume, double> filter_halves(Transform& transform, const Spectrum& half1, const Spectrum& half2,
                                        std::span<const double> unmasked, double voxel_angstrom, Region region) {
  const int box = half1.box();
  const int reach = filter_reach(box, voxel_angstrom);
  const std::vector<int> shell_of = shell_table(box);
  const int cutoff = filter_shell(box, voxel_angstrom);
  std::vector<float> gains(std::min<std::size_t>(shell_of.size(), (std::size_t{1} + cutoff) * (cutoff + 1)));
  for (std::size_t k_sq = 0; k_sq < gains.size(); ++k_sq) {
    const double share = signal_share(std::max(unmasked[shell_of[k_sq]], 0.0));
    gains[k_sq] = static_cast<float>(share / 2 * low_pass(std::sqrt(k_sq), cutoff));
  }
  const Filter weigh = radial_filter(box, std::move(gains));
  const auto combination = [&](float sign) {
    return Transform::Band{&half1, reach, [&, sign](int y, int z, const Complex* from, Complex* to, int columns) {
                             for (int x = 0; x < columns; ++x) to[x] = from[x] + sign * half2.row(y, z)[x];
                             weigh(y, z, to, to, columns);
                           }};
  };
  Spectrum work(box, reach);
  std::vector<Moments> planes(box);
  transform.inverse(combination(-1), work,
                    [&](int y, int z, const float* row) { planes[z].add(region.of(row, y, z), 0); });
  const Moments noise = total(planes);
  const double variance = noise.squares / noise.count - std::pow(noise.sum / noise.count, 2);
  return {transform.inverse(combination(1), work, voxel_angstrom),
          std::sqrt(std::max(variance, 0.0)) / std::pow(box, 3)};
}

}  // namespace

Volume automatic_mask(Transform& transform, const Spectrum& half1, const Spectrum& half2,
                      std::span<const double> unmasked, double voxel_angstrom, bool helix) {
  const int box = half1.box();
  const int threads = transform.threads();
  const Region region{box, helix};
  std::pair filtered = filter_halves(transform, half1, half2, unmasked, voxel_angstrom, region);
  Volume& density = filtered.first;
  const double sigma = filtered.second;

  const float solvent = median(density, region, threads);
  std::vector<Moments> planes(box);
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) planes[z].add(region.of(row_of(density, y, z), y, z), solvent);
  });
  const Moments moments = total(planes);
  const float sign = moments.cubes < 0 ? -1 : 1;  // Dark particles skew the density downwards.
  const float peak = sign < 0 ? -moments.lowest : moments.highest;
  if (!std::isnormal(peak)) return {};

  constexpr int kBins = 256;
  const int cut = otsu_cut(histogram(density, region, kBins, threads, [=](float value) {
    return std::clamp(static_cast<int>(std::max(sign * (value - solvent) / peak, 0.0F) * kBins), 0, kBins - 1);
  }));
  const double level = static_cast<double>(peak) * cut / kBins;
  const auto sure = static_cast<float>(std::max(level, 6 * sigma));
  const auto likely = static_cast<float>(std::max(level / 2, 3 * sigma));

  Runs runs(box);
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) {
      add_runs(
          region.of(row_of(density, y, z), y, z), y, region.extent(y, z).first,
          [=](float value) { return sign * (value - solvent); }, likely, sure, runs[z]);
    }
  });
  if (!spread_marks(runs)) return {};
  Bytes states(density.voxels.size());
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    std::uint8_t* plane = &states[static_cast<std::size_t>(z) * box * box];
    std::fill_n(plane, box * box, kFar);
    for (const Run& run : runs[z]) {
      if (run.is_marked) std::fill_n(plane + run.y * box + run.first, run.end - run.first, kSeed);
    }
  });
  soften(states, density, threads);
  return std::move(density);
}

std::size_t automatic_mask_bytes(int box, double voxel_angstrom) {
  return std::max(Spectrum::bytes(box, filter_reach(box, voxel_angstrom)), std::size_t{1} * box * box * box);
}

MaskShares mask_shares(const Volume& mask, int threads) {
  std::vector<std::array<double, 3>> planes(mask.box);
  parallel_for(mask.box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < mask.box; ++y) {
      const float* row = row_of(mask, y, z);
      int above = 0;
      float squares = 0;
      float fourths = 0;
#pragma omp simd reduction(+ : above, squares, fourths)
      for (int x = 0; x < mask.box; ++x) {
        above += int{row[x] > 0.5F};
        squares += row[x] * row[x];
        fourths += (row[x] * row[x]) * (row[x] * row[x]);
      }
      planes[z] = {planes[z][0] + above, planes[z][1] + squares, planes[z][2] + fourths};
    }
  });
  std::array<double, 3> sums{};
  for (const auto& plane : planes) std::ranges::transform(plane, sums, sums.begin(), std::plus{});
  const auto count = static_cast<double>(mask.voxels.size());
  return {sums[0] / count, sums[2] > 0 ? sums[1] * sums[1] / (count * sums[2]) : 1};
}

}  // namespace recfourier::analysis
