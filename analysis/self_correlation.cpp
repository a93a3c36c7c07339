#include "analysis/self_correlation.hpp"

#include <algorithm>
#include <cmath>

#include "recfourier/core/host_array.hpp"

namespace recfourier {
namespace {

/// The signal is strongest at low frequencies, and this many shells tell any two groups apart.
constexpr int kLargestRadiusVoxels = 64;
/// In steps of the map's own transform. Closer frequencies share their noise.
constexpr double kLeastDistance = 3;
constexpr double kFewestSamplesInShell = 8;
/// What is left of a round particle is an error of the grid, which has a symmetry of its own. It must not score.
constexpr float kPowerFloor = 0.01F;

}  // namespace

template <class Visit>
void SelfCorrelation::for_each(int stride, const Visit& visit) const {
  const int end = radius_ / stride * stride;
  for (int z = -end; z <= end; z += stride) {
    for (int y = -end; y <= end; y += stride) {
      for (int x = 0; x * x + y * y + z * z <= radius_ * radius_; x += stride) visit(x, y, z);
    }
  }
}

SelfCorrelation::SelfCorrelation(const Plan& plan, Finisher& holder, std::span<const int> sums, bool by_ring)
    : padding_(static_cast<double>(plan.grid().size) / plan.map_box()),
      radius_(std::min({kLargestRadiusVoxels, plan.grid().size / 4, static_cast<int>(plan.radius_voxels())})),
      layout_{2 * radius_ + 3},
      voxels_(layout_.voxels()) {
  for (const int sum : sums) add_pair(plan.grid(), holder, sum);
  for (Voxel& voxel : voxels_) {
    if (voxel.weight > 0) voxel.value /= voxel.weight;
    voxel.full_power = std::norm(voxel.value);
  }
  remove_means(by_ring);
}

void SelfCorrelation::add_pair(Grid grid, Finisher& holder, int sum) {
  const int step = static_cast<int>(std::clamp<std::size_t>((std::size_t{2} << 20U) / grid.plane_voxels(), 1, radius_));
  HostArray<std::complex<float>> num(step * grid.plane_voxels());
  HostArray<float> den(num.size());
  for (int first = -radius_; first <= radius_; first += step) {
    const PlaneRange planes{first + grid.centre(), std::min(step, radius_ + 1 - first)};
    const std::size_t count = planes.count * grid.plane_voxels();
    holder.read_planes(sum, planes, {num.data(), count}, {den.data(), count});
    for (int z = first; z < first + planes.count; ++z) {
      for (int y = -radius_; y <= radius_; ++y) {
        const std::size_t row = grid.index(0, y, z) - planes.first * grid.plane_voxels();
        for (int x = 0; x * x + y * y + z * z <= radius_ * radius_; ++x) {
          Voxel& voxel = voxels_[layout_.index(x, y, z)];
          voxel.value += num[row + x];
          voxel.weight += den[row + x];
        }
      }
    }
  }
}

// The mean is a piecewise linear function of the radius. Steps would leave a sawtooth.
void SelfCorrelation::remove_means(bool by_ring) {
  const std::size_t knots = radius_ + 2;
  const auto locate = [&](int x, int y, int z) {
    const float radius = std::sqrt(static_cast<float>(x * x + y * y + (by_ring ? 0 : z * z)));
    const auto below = static_cast<std::size_t>(radius);
    return std::pair{(by_ring ? z + radius_ : 0) * knots + below, radius - static_cast<float>(below)};
  };
  std::vector<std::complex<double>> means(knots * (2 * radius_ + 1));
  std::vector<double> weights(means.size());
  for_each(1, [&](int x, int y, int z) {
    const Voxel& voxel = voxels_[layout_.index(x, y, z)];
    const auto add = [&](int at_z, std::complex<float> value) {
      const auto [knot, part] = locate(x, y, at_z);
      for (const std::size_t side : {0, 1}) {
        const double weight = voxel.weight * (side == 0 ? 1 - part : part);
        means[knot + side] += weight * std::complex<double>(value);
        weights[knot + side] += weight;
      }
    };
    add(z, voxel.value);
    if (x > 0) add(-z, std::conj(voxel.value));
  });
  for (std::size_t i = 0; i < means.size(); ++i) means[i] /= weights[i] > 0 ? weights[i] : 1;
  for_each(1, [&](int x, int y, int z) {
    const auto [knot, part] = locate(x, y, z);
    voxels_[layout_.index(x, y, z)].value -=
        std::complex<float>(means[knot] + double{part} * (means[knot + 1] - means[knot]));
  });
}

SelfCorrelation::Voxel SelfCorrelation::at(int x, int y, int z) const {
  if (x >= 0) return voxels_[layout_.index(x, y, z)];
  Voxel mate = voxels_[layout_.index(-x, -y, -z)];
  mate.value = std::conj(mate.value);
  return mate;
}

Score SelfCorrelation::score(const Matrix3& turn) const {
  struct Shell {
    double cross = 0;
    double power = 0;
    double weight = 0;
    double weight_sq = 0;
  };
  std::vector<Shell> shells(static_cast<std::size_t>(radius_ / padding_) + 1);
  const int stride = radius_ > 40 ? 2 : 1;
  for_each(stride, [&](int x, int y, int z) {
    const Vector3 k{static_cast<double>(x), static_cast<double>(y), static_cast<double>(z)};
    const Vector3 turned{dot(turn[0], k), dot(turn[1], k), dot(turn[2], k)};
    if (2 * (dot(k, k) - dot(k, turned)) < std::pow(kLeastDistance * padding_, 2)) return;
    const auto nearest = [&](int axis) { return static_cast<int>(turned.at(axis) + radius_ + 1.5) - radius_ - 1; };
    const Voxel a = at(x, y, z);
    const Voxel b = at(nearest(0), nearest(1), nearest(2));
    if (!(a.weight > 0 && b.weight > 0)) return;
    const double weight = double{a.weight} * b.weight / (a.weight + b.weight);
    Shell& shell = shells[static_cast<std::size_t>(std::sqrt(dot(k, k)) / padding_)];
    shell.cross += weight * (a.value.real() * b.value.real() + a.value.imag() * b.value.imag());
    shell.power += weight * (std::norm(a.value) + std::norm(b.value) + kPowerFloor * (a.full_power + b.full_power)) / 2;
    shell.weight += weight;
    shell.weight_sq += weight * weight;
  });

  // Voxels within one step of the map's transform are not independent.
  const double independent_share = std::min(1.0, std::pow(stride / padding_, 3));
  Score total{0, 0};
  double count = 0;
  for (const Shell& shell : shells) {
    const double samples = independent_share * shell.weight * shell.weight / shell.weight_sq;
    if (!(shell.power > 0 && samples >= kFewestSamplesInShell)) continue;
    total.value += shell.cross / shell.power;
    total.variance += 1 / samples;
    ++count;
  }
  return count > 0 ? Score{total.value / count, total.variance / (count * count)} : Score{};
}

}  // namespace recfourier
