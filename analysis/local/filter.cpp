#include "analysis/local/filter.hpp"

#include <algorithm>
#include <cmath>

namespace recfourier::analysis {
namespace {

/// One band's weight on the nodes of the lattice, and linear between them.
class WeightField {
 public:
  /// A node takes a little from its neighbours. That steadies it, and gives the nodes beyond the last windows a value.
  WeightField(const LocalFscs& local, int band, float scale)
      : box_(local.lattice.box),
        step_(local.lattice.step),
        side_((box_ - 1) / step_ + 2),
        values_(static_cast<std::size_t>(side_) * side_ * side_),
        spans_(static_cast<std::size_t>(side_) * side_, {side_, 0}) {
    constexpr std::array kByDistanceSq{1.0F, 2e-2F, 4e-4F, 8e-6F};
    std::vector<float> totals(values_.size());
    for (const Window& window : local.windows) {
      const float share = band < std::ssize(window.signal_shares) ? window.signal_shares[band] : 0;
      for (int i = 0; i < 27; ++i) {
        const Voxel offset{i % 3 - 1, i / 3 % 3 - 1, i / 9 - 1};
        const auto along = [&](int axis) { return window.centre[axis] / step_ + offset[axis]; };
        if (std::min({along(0), along(1), along(2)}) < 0) continue;
        const float weight = kByDistanceSq[std::abs(offset[0]) + std::abs(offset[1]) + std::abs(offset[2])];
        const std::size_t node = row(along(1), along(2)) * side_ + along(0);
        values_[node] += weight * share;
        totals[node] += weight;
      }
    }
    for (std::size_t node = 0; node < values_.size(); ++node) {
      if (values_[node] == 0) continue;
      values_[node] *= scale / totals[node];
      const auto x = static_cast<int>(node % side_);
      spans_[node / side_] = spans_[node / side_] | Span{x, x + 1};
    }
  }

  /// The rows of a plane outside which it is 0.
  std::pair<int, int> rows(int z) const {
    Span used{side_, 0};
    for (int y = 0; y < side_; ++y) {
      const Span span = spans_[row(y, z / step_)] | spans_[row(y, z / step_ + 1)];
      if (span.first < span.end) used = used | Span{y, y + 1};
    }
    return {std::max((used.first - 1) * step_, 0), std::min(used.end * step_, box_)};
  }

  /// to += weight · from, along a row.
  void add_product(int y, int z, const float* from, float* to) const {
    const float up_y = static_cast<float>(y % step_) / static_cast<float>(step_);
    const float up_z = static_cast<float>(z % step_) / static_cast<float>(step_);
    const std::array<float, 4> shares{(1 - up_y) * (1 - up_z), up_y * (1 - up_z), (1 - up_y) * up_z, up_y * up_z};
    std::array<const float*, 4> nodes{};
    Span span{side_, 0};
    for (int i = 0; i < 4; ++i) {
      const std::size_t index = row(y / step_ + i % 2, z / step_ + i / 2);
      nodes[i] = &values_[index * side_];
      span = span | spans_[index];
    }
    const auto at = [&](int x) {
      return shares[0] * nodes[0][x] + shares[1] * nodes[1][x] + shares[2] * nodes[2][x] + shares[3] * nodes[3][x];
    };
    for (int cell = std::max(span.first - 1, 0); cell < std::min(span.end, side_ - 1); ++cell) {
      const float start = at(cell);
      const float slope = (at(cell + 1) - start) / static_cast<float>(step_);
      const int first = cell * step_;
      const int count = std::min(step_, box_ - first);
#pragma omp simd
      for (int i = 0; i < count; ++i) to[first + i] += (start + slope * static_cast<float>(i)) * from[first + i];
    }
  }

 private:
  /// Nodes along an axis.
  struct Span {
    int first;
    int end;
    Span operator|(Span other) const { return {std::min(first, other.first), std::max(end, other.end)}; }
  };

  std::size_t row(int y, int z) const { return static_cast<std::size_t>(z) * side_ + y; }

  int box_;
  int step_;
  int side_;
  std::vector<float> values_;
  std::vector<Span> spans_;  ///< For each row of nodes, those that are not 0.
};

}  // namespace

void filter_locally(Transform& transform, const Spectrum& mean, Spectrum& work, std::span<const float> gains,
                    const LocalFscs& local, const std::function<void()>& poll, Volume& result) {
  std::size_t bands = 0;
  for (const Window& window : local.windows) bands = std::max(bands, window.signal_shares.size());
  for (int band = 0; band < static_cast<int>(bands); ++band) {
    poll();
    const double end_sq = std::pow((band + 1) * local.bands.spacing_shells, 2);
    std::vector<float> band_gains(std::min(static_cast<std::size_t>(std::ceil(end_sq)), gains.size()));
    for (std::size_t k_sq = 0; k_sq < band_gains.size(); ++k_sq) {
      band_gains[k_sq] = gains[k_sq] * static_cast<float>(local.bands.weight(band, std::sqrt(k_sq)));
    }
    const WeightField field(local, band, static_cast<float>(1 / std::pow(result.box, 3)));
    transform.inverse(
        radial_band(mean, std::move(band_gains)), work,
        [&](int y, int z, const float* row) { field.add_product(y, z, row, &result.at(0, y, z)); },
        [&](int z) { return field.rows(z); });
  }
}

}  // namespace recfourier::analysis
