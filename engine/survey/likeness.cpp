#include "engine/survey/likeness.hpp"

#include <algorithm>
#include <array>
#include <cmath>

namespace recfourier::engine {
namespace {

/// Each has half the radius of the one before.
constexpr int kBalls = 3;

/// Over the voxels of a ball. a and b are the two num / den, and w = 1 / (1 / den_a + 1 / den_b).
struct Totals {
  double product = 0;  ///< Σ w Re(a b*)
  double product_sq = 0;
  double first_power = 0;
  double second_power = 0;
  double weight = 0;
  double weight_sq = 0;

  void add(std::complex<double> a, std::complex<double> b, double w) {
    const double term = w * (a * std::conj(b)).real();
    product += term;
    product_sq += term * term;
    first_power += w * std::norm(a);
    second_power += w * std::norm(b);
    weight += w;
    weight_sq += w * w;
  }

  LowFrequencies::Likeness likeness(double voxels_per_value) const {
    constexpr double kLeastErrors = 4;
    constexpr double kLeastCorrelation = 0.1;
    // Without noise a few voxels can hold all the power, and so give few errors.
    constexpr double kClearCorrelation = 0.8;
    constexpr double kLeastValues = 100;
    if (!(product_sq > 0) || !std::isfinite(product_sq)) return {};
    const double correlation = product / std::sqrt(first_power * second_power);
    const double errors = std::abs(product) / std::sqrt(product_sq * voxels_per_value);
    const double values = weight * weight / weight_sq / voxels_per_value;
    return {.correlation = correlation,
            .scale = product / std::min(first_power, second_power),
            .first_is_brighter = first_power > second_power,
            .is_significant = (errors > kLeastErrors && std::abs(correlation) > kLeastCorrelation) ||
                              (values > kLeastValues && std::abs(correlation) > kClearCorrelation)};
  }
};

}  // namespace

LowFrequencies::LowFrequencies(const Plan& plan)
    : grid_(plan.grid()),
      padding_(static_cast<double>(grid_.size) / plan.map_box()),
      radius_(std::min(grid_.reach(), static_cast<int>(std::min(kComparedCycles * padding_, plan.radius_voxels())))),
      num_(static_cast<std::size_t>(2 * radius_ + 1) * (2 * radius_ + 1) * (radius_ + 1)),
      den_(num_.size()) {}

void LowFrequencies::add(const PlaneSource& source) {
  PlaneBuffer buffer(grid_, 1);
  std::size_t to = 0;
  for (int z = -radius_; z <= radius_; ++z) {
    const Planes plane = buffer.holding({z + grid_.centre(), 1});
    source(plane);
    for (int y = -radius_; y <= radius_; ++y) {
      for (int x = 0; x <= radius_; ++x, ++to) {
        // The images' background levels lie inside the first cycle.
        if (distance_sq(to) < padding_ * padding_) continue;
        const std::size_t from = grid_.index(x, y, -grid_.centre());
        num_[to] += plane.num[from];
        den_[to] += plane.den[from];
      }
    }
  }
}

// Weak data show their signal only in the innermost ball, so the ball that correlates best speaks for all.
LowFrequencies::Likeness LowFrequencies::compare(const LowFrequencies& other) const {
  std::array<Totals, kBalls> balls{};
  for (std::size_t i = 0; i < num_.size(); ++i) {
    if (!(den_[i] > 0 && other.den_[i] > 0)) continue;
    for (int ball = 0; ball < kBalls && distance_sq(i) << (2 * ball) <= radius_ * radius_; ++ball) {
      balls.at(ball).add(num_[i] / den_[i], other.num_[i] / other.den_[i], 1 / (1 / den_[i] + 1 / other.den_[i]));
    }
  }
  const double voxels_per_value = std::max(8.0, std::pow(padding_, 3));  // The padding and the blob tie neighbours.
  Likeness best;
  for (const Totals& ball : balls) {
    const Likeness own = ball.likeness(voxels_per_value);
    if (own.is_significant && std::abs(own.correlation) > std::abs(best.correlation)) best = own;
  }
  // Unlike specimens may be opposite in their details, but not in their outline too.
  constexpr double kDissent = -0.3;
  const auto dissents = [&](const Totals& ball) {
    return std::copysign(1.0, best.correlation) * ball.likeness(voxels_per_value).correlation < kDissent;
  };
  return std::ranges::any_of(balls, dissents) ? Likeness{} : best;
}

int LowFrequencies::distance_sq(std::size_t index) const {
  const auto row = static_cast<int>(index / (radius_ + 1));
  const auto x = static_cast<int>(index % (radius_ + 1));
  const int y = row % (2 * radius_ + 1) - radius_;
  const int z = row / (2 * radius_ + 1) - radius_;
  return x * x + y * y + z * z;
}

}  // namespace recfourier::engine
