#include "analysis/mask.hpp"

#include <algorithm>
#include <array>
#include <bit>
#include <cmath>
#include <cstdint>
#include <cstring>
#include <limits>
#include <numbers>
#include <numeric>

namespace recfourier::analysis {
namespace {

constexpr double kFilterAngstrom = 15;
constexpr int kExtendVoxels = 3;
constexpr int kEdgeVoxels = 6;
/// Of the box's length. Towards its ends a helix is smeared by the errors of the angles, and then fades.
constexpr double kHelixShare = 0.3;

// A byte for each voxel holds its part in the seed, and later its squared distance from it.
using Bytes = HostArray<std::uint8_t>;
constexpr std::uint8_t kSeed = 0;
constexpr std::uint8_t kSure = 100;
constexpr std::uint8_t kLikely = 101;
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
  std::vector<std::size_t> total(bins + 1);
  std::vector counts(threads, total);
  parallel_for(map.box, threads, [&](int z, int worker) {
    std::size_t* own = counts[worker].data();
    for (int y = 0; y < map.box; ++y) {
      for (const float value : region.of(row_of(map, y, z), y, z)) ++own[bin_of(value)];
    }
  });
  for (const auto& own : counts) std::ranges::transform(own, total, total.begin(), std::plus{});
  total.pop_back();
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

/// Makes a seed of every face-connected region of likely voxels that holds a sure one. Returns whether there is any.
bool grow_seed(Bytes& states, int box) {
  const auto length = static_cast<std::size_t>(box);
  const auto open = [&](std::size_t i) { return states[i] == kSure || states[i] == kLikely; };
  std::vector<std::size_t> pending;
  bool found = false;
  const std::uint8_t* from = states.data();
  while ((from = static_cast<const std::uint8_t*>(std::memchr(from, kSure, states.end() - from))) != nullptr) {
    found = true;
    pending.push_back(from - states.data());
    while (!pending.empty()) {
      std::size_t first = pending.back();
      pending.pop_back();
      if (!open(first)) continue;
      const std::size_t row = first / length;
      std::size_t end = first + 1;
      while (first > row * length && open(first - 1)) --first;
      while (end < (row + 1) * length && open(end)) ++end;
      std::fill_n(&states[first], end - first, kSeed);
      const auto queue_runs = [&](std::size_t other_row) {
        const std::size_t start = first - row * length + other_row * length;
        for (std::size_t i = start; i < start + end - first; ++i) {
          if (open(i) && (i == start || !open(i - 1))) pending.push_back(i);
        }
      };
      if (row % length > 0) queue_runs(row - 1);
      if (row % length + 1 < length) queue_runs(row + 1);
      if (row / length > 0) queue_runs(row - length);
      if (row / length + 1 < length) queue_runs(row + length);
    }
  }
  return found;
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
  std::vector<float> gain(shell_of.size() + 1);  // The last one, 0, stands for the corners.
  for (std::size_t k_sq = 0; k_sq < shell_of.size(); ++k_sq) {
    const double fsc = std::max(unmasked[shell_of[k_sq]], 0.0);
    gain[k_sq] = static_cast<float>(fsc / (1 + fsc) * low_pass(std::sqrt(k_sq), filter_shell(box, voxel_angstrom)));
  }
  Spectrum band(box, reach);
  const auto combine = [&](float sign) {
    parallel_for(box, transform.threads(), [&](int z, int /*worker*/) {
      for (int y = 0; y < box; ++y) {
        if (std::abs(Grid{box}.unwrap(y)) > reach) continue;
        const int yz_sq = row_radius_sq(box, y, z);
        for (int x = 0; x <= reach; ++x) {
          const float factor = gain[std::min<std::size_t>(yz_sq + x * x, shell_of.size())];
          band.row(y, z)[x] = factor == 0 ? 0 : factor * (half1.row(y, z)[x] + sign * half2.row(y, z)[x]);
        }
      }
    });
  };
  std::vector<Moments> planes(box);
  combine(-1);
  transform.inverse(band, reach, [&](int y, int z, const float* row) { planes[z].add(region.of(row, y, z), 0); });
  const Moments noise = total(planes);
  const double variance = noise.squares / noise.count - std::pow(noise.sum / noise.count, 2);
  combine(1);
  return {transform.inverse(band, reach, voxel_angstrom), std::sqrt(std::max(variance, 0.0)) / std::pow(box, 3)};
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

  Bytes states(density.voxels.size());
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    for (int y = 0; y < box; ++y) {
      std::uint8_t* row = &states[(static_cast<std::size_t>(z) * box + y) * box];
      std::fill_n(row, box, kFar);
      std::ranges::transform(region.of(row_of(density, y, z), y, z), row + region.extent(y, z).first, [=](float value) {
        const float height = sign * (value - solvent);
        return static_cast<std::uint8_t>(kFar - int{height > likely} - int{height > sure});
      });
    }
  });
  if (!grow_seed(states, box)) return {};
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
