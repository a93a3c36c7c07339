#include "analysis/local/resolution.hpp"

#include <algorithm>
#include <cmath>
#include <limits>

namespace recfourier::analysis {
namespace {

/// The squared radius that a window has in a plane, and its weights there.
class Section {
 public:
  Section(const Lattice& lattice, std::span<const float> profile, int dz)
      : end_sq_(lattice.radius * lattice.radius - dz * dz),
        most_(std::min(columns_within(end_sq_, 0), lattice.box) - 1),
        weights_(static_cast<std::size_t>(most_ + 1) * (2 * most_ + 1)) {
    for (int dy = 0; dy <= most_; ++dy) {
      const int last = reach(dy);
      for (int dx = -last; dx <= last; ++dx) weights_[index(dy) + dx] = profile[dx * dx + dy * dy + dz * dz];
    }
  }

  /// The greatest |dx| in a row, or -1 beyond the window.
  int reach(int dy) const { return std::min(columns_within(end_sq_, dy * dy) - 1, most_); }
  /// Points at dx = 0.
  const float* row(int dy) const { return &weights_[index(std::abs(dy))]; }

 private:
  std::size_t index(int dy) const { return static_cast<std::size_t>(dy) * (2 * most_ + 1) + most_; }

  int end_sq_;
  int most_;
  std::vector<float> weights_;
};

/// Adds a row of the lattice to Σw and Σw/d of one row of the map.
void add_windows(std::span<const Window> windows, const Section& section, int dy, std::span<float> weights,
                 std::span<float> weighted) {
  const int reach = section.reach(dy);
  for (const Window& window : windows) {
    const int middle = window.centre[0];
    const float* from = section.row(dy);
    const float frequency = window.frequency_per_angstrom;
    const int end = std::min(middle + reach + 1, static_cast<int>(weights.size()));
#pragma omp simd
    for (int x = std::max(middle - reach, 0); x < end; ++x) {
      weights[x] += from[x - middle];
      weighted[x] += from[x - middle] * frequency;
    }
  }
}

}  // namespace

Volume local_resolution(const LocalFscs& local, double voxel_angstrom, int threads) {
  const Lattice& lattice = local.lattice;
  const int box = lattice.box;
  const std::vector<float> profile = lattice.profile();
  const std::vector<std::span<const Window>> rows = lattice_rows(std::span(local.windows));
  Volume result(box, voxel_angstrom);
  parallel_for(box, threads, [&](int z, int /*worker*/) {
    std::vector<Section> sections;
    std::vector<std::pair<std::span<const Window>, std::size_t>> near;  // With the index of their section.
    for (const std::span<const Window> row : rows) {
      const int row_z = row.front().centre[2];
      if (std::abs(z - row_z) >= lattice.radius) continue;
      if (near.empty() || near.back().first.front().centre[2] != row_z)
        sections.emplace_back(lattice, profile, z - row_z);
      near.emplace_back(row, sections.size() - 1);
    }
    std::vector<float> weights(box);
    std::vector<float> weighted(box);
    for (int y = 0; y < box; ++y) {
      std::ranges::fill(weights, 0);
      std::ranges::fill(weighted, 0);
      for (const auto& [row, section] : near) {
        const int dy = y - row.front().centre[1];
        if (sections[section].reach(dy) >= 0) add_windows(row, sections[section], dy, weights, weighted);
      }
      std::ranges::transform(weights, weighted, &result.at(0, y, z), [](float weight, float sum) {
        return weight / (sum + std::numeric_limits<float>::min());
      });
    }
  });
  return result;
}

std::optional<LocalSpread> local_spread(const Volume& resolutions, const Volume& mask) {
  const int step = (resolutions.box + 63) / 64;  // The map is smooth.
  std::vector<float> values;
  for (int z = 0; z < resolutions.box; z += step) {
    for (int y = 0; y < resolutions.box; y += step) {
      for (int x = 0; x < resolutions.box; x += step) {
        if (mask.box > 0 && mask.at(x, y, z) <= 0.5F) continue;
        if (const float value = resolutions.at(x, y, z); value > 0) values.push_back(value);
      }
    }
  }
  if (values.empty()) return std::nullopt;
  const auto percentile = [&](int percent) {
    const auto place = values.begin() + std::ssize(values) * percent / 100;
    std::ranges::nth_element(values, place);
    return *place;
  };
  return LocalSpread{percentile(5), percentile(50), percentile(95)};
}

}  // namespace recfourier::analysis
