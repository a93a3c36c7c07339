#include "plugin/tools/phantom.hpp"

#include <algorithm>
#include <array>
#include <boost/random/uniform_real_distribution.hpp>
#include <cmath>
#include <utility>

#include "recfourier/core/ctf.hpp"
#include "recfourier/core/grid.hpp"

namespace recfourier::tools {
namespace {

constexpr double kPi = std::numbers::pi;
constexpr double kLeastSigmaPx = 1.2;  // Narrower Gaussians would alias by more than 1e-3.
constexpr double kMostSigmaPx = 2;
constexpr double kCutSigmas = 5;  // A Gaussian is 4e-6 of its height there.
constexpr int kChainLength = 8;
constexpr double kChainStepPx = 3;

/// A Gaussian of height 1 along one axis, at the indices of an array where it is not negligible.
struct Profile {
  Profile(double centre_px, double sigma_px, int size) {
    const int origin = size / 2;
    const double centre = centre_px + origin;
    first = std::clamp(static_cast<int>(std::ceil(centre - kCutSigmas * sigma_px)), 0, size);
    count = std::clamp(static_cast<int>(std::floor(centre + kCutSigmas * sigma_px)) + 1, 0, size) - first;
    for (int i = 0; i < count; ++i) {
      const auto distance = static_cast<float>((first + i - centre) / sigma_px);
      values[i] = std::exp(-0.5F * distance * distance);
    }
  }

  int first;
  int count;
  std::array<float, static_cast<std::size_t>(2 * kCutSigmas * kMostSigmaPx) + 1> values{};
};

void add_spot(float* pixels, std::size_t size, const Profile& x, const Profile& y, double height) {
  for (int j = 0; j < y.count; ++j) {
    float* row = pixels + (y.first + j) * size + x.first;
    const float factor = static_cast<float>(height) * y.values[j];
#pragma omp simd
    for (int i = 0; i < x.count; ++i) row[i] += factor * x.values[i];
  }
}

Vector3 point_in_ball(std::mt19937_64& random, double radius) {
  boost::random::uniform_real_distribution<double> coordinate(-1, 1);
  for (;;) {
    const Vector3 point{coordinate(random), coordinate(random), coordinate(random)};
    if (dot(point, point) <= 1) return {radius * point[0], radius * point[1], radius * point[2]};
  }
}

Vector3 plus(const Vector3& a, double factor, const Vector3& b) {
  return {a[0] + factor * b[0], a[1] + factor * b[1], a[2] + factor * b[2]};
}

/// sin(2π turns) to 1e-6, in a form that compilers vectorise: std::sin would take most of a simulation's time.
float sine_of_turns(float turns) {
  const float half_turns = 2 * turns;
  const int nearest = static_cast<int>(half_turns + std::copysign(0.5F, half_turns));
  const float x = (half_turns - static_cast<float>(nearest)) * static_cast<float>(kPi);
  const float x2 = x * x;
  const float series =
      1 + x2 * (-1.F / 6 + x2 * (1.F / 120 + x2 * (-1.F / 5040 + x2 * (1.F / 362880 + x2 * (-1.F / 39916800)))));
  return static_cast<float>(1 - 2 * (nearest & 1)) * x * series;
}

/// The least of 4, 5 or 6 times a power of two that is `size` or more.
int quick_fft_size(int size) {
  for (int unit = 2;; unit *= 2) {
    for (const int factor : {4, 5, 6}) {
      if (factor * unit >= size) return factor * unit;
    }
  }
}

void draw(std::span<const Figure> figures, int size, float* pixels) {
  std::fill_n(pixels, size * size, 0.F);
  for (const auto& [phantom, particle, contrast] : figures) {
    const Matrix3 pose = euler_matrix(particle.angles);
    for (const auto& [centre, sigma, height] : phantom->gaussians) {
      add_spot(pixels, size, {dot(pose[0], centre) - particle.shift_x_px, sigma, size},
               {dot(pose[1], centre) - particle.shift_y_px, sigma, size},
               contrast * height * sigma * std::sqrt(2 * kPi));
    }
  }
}

}  // namespace

Phantom random_phantom(std::mt19937_64& random, double radius_px, int count, std::span<const Matrix3> group) {
  boost::random::uniform_real_distribution<double> sigma_px(kLeastSigmaPx, kMostSigmaPx);
  boost::random::uniform_real_distribution<double> height(0.5, 1.5);
  Phantom phantom{{}, radius_px, radius_px + kCutSigmas * kMostSigmaPx};
  Vector3 centre{};
  Vector3 heading{};
  const int unique_count = std::max(1, count / static_cast<int>(group.size()));
  for (int i = 0; i < unique_count; ++i) {
    heading = plus(point_in_ball(random, 1), 1, heading);
    heading = plus({}, 1 / std::sqrt(dot(heading, heading)), heading);
    centre = plus(centre, kChainStepPx, heading);
    if (i % kChainLength == 0 || dot(centre, centre) > radius_px * radius_px) centre = point_in_ball(random, radius_px);
    Gaussian gaussian{centre, sigma_px(random), height(random)};
    for (const Matrix3& symmetry : group) {
      gaussian.centre_px = multiply(symmetry, centre);
      phantom.gaussians.push_back(gaussian);
    }
  }
  return phantom;
}

Phantom random_helix(std::mt19937_64& random, int box, double twist_deg, double rise_px, int count,
                     std::span<const Matrix3> group) {
  const double distance_px = 0.16 * box;
  const double unit_radius_px = 0.1 * box;
  const auto per_unit = static_cast<int>(count * std::abs(rise_px) / box / static_cast<double>(group.size()));
  const Phantom unit = random_phantom(random, unit_radius_px, std::max(per_unit, 4), {&kIdentity3, 1});
  Phantom phantom{{}, distance_px + unit_radius_px, 1.0 * box};
  const auto farthest = static_cast<int>(box / std::abs(rise_px));
  for (int step = -farthest; step <= farthest; ++step) {
    const Matrix3 turn = rotation_about({0, 0, 1}, radians(step * twist_deg));
    for (const Matrix3& symmetry : group) {
      for (Gaussian gaussian : unit.gaussians) {
        const Vector3 centre = multiply(symmetry, plus(gaussian.centre_px, distance_px, {1, 0, 0}));
        gaussian.centre_px = plus(multiply(turn, centre), step * rise_px, {0, 0, 1});
        phantom.gaussians.push_back(gaussian);
      }
    }
  }
  return phantom;
}

Phantom in_water(Phantom phantom) {
  constexpr double kNarrowing = 0.55;
  constexpr double kDisplacedMass = 0.7;
  std::vector<Gaussian> all;
  for (const auto& [centre, sigma, height] : phantom.gaussians) {
    all.push_back({centre, kNarrowing * sigma, height});
    all.push_back({centre, kMostSigmaPx, -kDisplacedMass * height * std::pow(kNarrowing * sigma / kMostSigmaPx, 3)});
  }
  phantom.gaussians = std::move(all);
  return phantom;
}

Volume sample_volume(const Phantom& phantom, int box, double voxel_angstrom, int threads) {
  Volume volume(box, voxel_angstrom);
#pragma omp parallel for num_threads(threads) schedule(dynamic)
  for (int z = 0; z < box; ++z) {
    const int z_px = z - box / 2;
    for (const auto& [centre, sigma, height] : phantom.gaussians) {
      const double distance = (z_px - centre[2]) / sigma;
      if (std::abs(distance) > kCutSigmas) continue;
      add_spot(&volume.at(0, 0, z), box, {centre[0], sigma, box}, {centre[1], sigma, box},
               height * std::exp(-0.5 * distance * distance));
    }
  }
  return volume;
}

Projector::Projector(const Phantom& phantom, const Optics& optics, double most_shift_px, double most_defocus_angstrom)
    : phantom_(&phantom), optics_(optics) {
  if (optics.voltage_kv == 0) return;
  // Defocus moves frequency k by λ Δ k. What that pushes over the frame's edge must not come back into the box.
  const double pixel = optics.pixel_angstrom;
  const double spread_px = wavelength_angstrom(optics.voltage_kv) * most_defocus_angstrom / (2 * pixel * pixel);
  const double box = optics.box_px;
  frame_px_ = quick_fft_size(
      static_cast<int>(std::clamp(box / 2 + phantom.extent_px + most_shift_px + spread_px, box, 2 * box)));
  const auto size = static_cast<std::size_t>(frame_px_);
  frame_ = HostArray<float>(size * size);
  spectrum_ = HostArray<std::complex<float>>(size * (size / 2 + 1));
  auto* spectrum = reinterpret_cast<fftwf_complex*>(spectrum_.data());
  forward_ = make_fft_plan(
      [&] { return fftwf_plan_dft_r2c_2d(frame_px_, frame_px_, frame_.data(), spectrum, FFTW_ESTIMATE); });
  inverse_ = make_fft_plan(
      [&] { return fftwf_plan_dft_c2r_2d(frame_px_, frame_px_, spectrum, frame_.data(), FFTW_ESTIMATE); });
}

void Projector::project(const Particle& particle, std::span<float> image) {
  const Figure figure{phantom_, particle};
  if (frame_.empty()) return draw({&figure, 1}, optics_.box_px, image.data());
  expose({&figure, 1});
  apply_ctf(particle);
  develop(image);
}

std::span<std::complex<float>> Projector::expose(std::span<const Figure> figures) {
  draw(figures, frame_px_, frame_.data());
  fftwf_execute(forward_.get());
  return spectrum_;
}

void Projector::develop(std::span<float> image) {
  fftwf_execute(inverse_.get());
  const int box = optics_.box_px;
  const std::size_t margin = frame_px_ / 2 - box / 2;
  for (int y = 0; y < box; ++y) std::copy_n(&frame_[(margin + y) * frame_px_ + margin], box, &image[y * box]);
}

const std::vector<float>& Projector::dose_weights(float dose_per_angstrom2) {
  if (!dose_weights_.empty() && dose_per_angstrom2 == weighted_dose_) return dose_weights_;
  weighted_dose_ = dose_per_angstrom2;
  dose_weights_.clear();
  const Grid frame{frame_px_};
  const double step = 1 / (frame_px_ * optics_.pixel_angstrom);
  for (int row = 0; row < frame_px_; ++row) {
    for (int x = 0; x < frame.row_length(); ++x) {
      dose_weights_.push_back(
          static_cast<float>(dose_weight(dose_per_angstrom2, {x * step, frame.unwrap(row) * step})));
    }
  }
  return dose_weights_;
}

void Projector::apply_ctf(const Particle& particle) {
  const ParticleCtf& ctf = particle.ctf;
  const float* damage = dose_weights(particle.dose_per_angstrom2).data();
  // χ / 2π = constant + along · u² + across · v² - spherical · (u² + v²)², with u the index along defocus U.
  const double lambda = wavelength_angstrom(optics_.voltage_kv);
  const double step_sq = std::pow(frame_px_ * optics_.pixel_angstrom, -2);
  const auto constant = static_cast<float>((std::asin(optics_.amplitude_contrast) + ctf.phase_shift_rad) / (2 * kPi));
  const auto along = static_cast<float>(lambda * ctf.defocus_u_angstrom * step_sq / 2);
  const auto across = static_cast<float>(lambda * ctf.defocus_v_angstrom * step_sq / 2);
  const auto spherical =
      static_cast<float>(1e7 * optics_.spherical_aberration_mm * std::pow(lambda, 3) * step_sq * step_sq / 4);
  const auto cosine = static_cast<float>(std::cos(radians(ctf.defocus_angle_deg)));
  const auto sine = static_cast<float>(std::sin(radians(ctf.defocus_angle_deg)));
  const float normalization = ctf.scale / static_cast<float>(frame_.size());

  const Grid frame{frame_px_};
  const int length = frame.row_length();
  for (int row = 0; row < frame_px_; ++row) {
    const auto y = static_cast<float>(frame.unwrap(row));
    auto* parts = reinterpret_cast<float*>(&spectrum_[row * length]);
#pragma omp simd
    for (int x = 0; x < length; ++x) {
      const float u = cosine * static_cast<float>(x) + sine * y;
      const float v = cosine * y - sine * static_cast<float>(x);
      const float k_sq = u * u + v * v;
      const float factor = normalization * damage[row * length + x] *
                           sine_of_turns(constant + along * u * u + across * v * v - spherical * k_sq * k_sq);
      parts[2 * x] *= factor;
      parts[2 * x + 1] *= factor;
    }
  }
}

}  // namespace recfourier::tools
