#include "plugin/tools/realism.hpp"

#include <algorithm>
#include <boost/random/normal_distribution.hpp>
#include <boost/random/uniform_real_distribution.hpp>
#include <cmath>
#include <numbers>
#include <utility>

#include "plugin/tools/simulate_parts.hpp"
#include "recfourier/core/grid.hpp"

namespace recfourier::tools {
namespace {

constexpr int kRowsPerMicrograph = 80;
constexpr double kJunkShare = 0.15;
constexpr double kAngleErrorDeg = 1.5;
constexpr double kShiftErrorPx = 0.25;
constexpr double kContrastSpread = 0.15;
constexpr double kIceSpread = 0.3;
/// One micrograph in so many has ice three times as thick, and another a defocus that was fitted wrongly.
constexpr int kMicrographsPerFault = 20;

double uniform(std::mt19937_64& random, double low, double high) {
  return low + (high - low) * boost::random::uniform_real_distribution<double>()(random);
}

float normal(std::mt19937_64& random, double sigma) {
  return static_cast<float>(sigma) * boost::random::normal_distribution<float>()(random);
}

EulerAngles any_angles(std::mt19937_64& random) {
  return {static_cast<float>(uniform(random, -180, 180)),
          static_cast<float>(degrees(std::acos(uniform(random, -1, 1)))),
          static_cast<float>(uniform(random, -180, 180))};
}

struct Micrograph {
  Micrograph(const Simulation& simulation, std::uint32_t index) {
    std::mt19937_64 random = random_stream(simulation.seed, Stream::micrograph, index);
    ice = std::exp(normal(random, kIceSpread)) * (index % kMicrographsPerFault == 7 ? 3.0F : 1.0F);
    const double defocus = simulation.phase_plate ? uniform(random, 2000, 6000)
                                                  : uniform(random, kLeastDefocusAngstrom, kMostDefocusAngstrom);
    const double astigmatism = uniform(random, 50, kHalfAstigmatismAngstrom);
    ctf = {static_cast<float>(defocus + astigmatism), static_cast<float>(defocus - astigmatism),
           static_cast<float>(uniform(random, 0, 180))};
    if (simulation.phase_plate) ctf.phase_shift_rad = static_cast<float>(radians(uniform(random, 30, 130)));
    defocus_error_angstrom = normal(random, 50) + (index % kMicrographsPerFault == 13 ? 3000.0F : 0.0F);
  }

  float ice;
  ParticleCtf ctf;
  float defocus_error_angstrom;
};

void add_defocus(ParticleCtf& ctf, float angstrom) {
  ctf.defocus_u_angstrom += angstrom;
  ctf.defocus_v_angstrom += angstrom;
}

/// As particles are extracted: the background gets a mean of 0, and that deviation.
void normalize(std::span<float> image, int box, float sigma) {
  double sum = 0;
  double squares = 0;
  int count = 0;
  for (int i = 0; i < box * box; ++i) {
    const int x = i % box - box / 2;
    const int y = i / box - box / 2;
    if (x * x + y * y < 0.375 * 0.375 * box * box) continue;
    sum += image[i];
    squares += image[i] * image[i];
    ++count;
  }
  const double mean = sum / count;
  const double factor = sigma / std::sqrt(squares / count - mean * mean);
  for (float& pixel : image) pixel = static_cast<float>((pixel - mean) * factor);
}

}  // namespace

Site site_of(const Simulation& simulation, std::size_t row) {
  const auto place = static_cast<int>(row % kRowsPerMicrograph);
  const int box = simulation.box_px;
  const int step_px =
      simulation.helix
          ? static_cast<int>(std::ceil(std::abs(simulation.helix->rise_angstrom) / simulation.pixel_angstrom))
          : 2 * box;
  return {static_cast<std::uint32_t>(row / kRowsPerMicrograph),
          {box + place % kSegmentsPerTube * step_px, box + place / kSegmentsPerTube * 2 * box}};
}

Truth random_truth(const Simulation& simulation, const Particle& stated, std::mt19937_64& random) {
  Truth truth{stated};
  truth.contrast = std::exp(normal(random, kContrastSpread));
  const Vector3 axis{normal(random, 1), normal(random, 1), normal(random, 1)};
  const double error_rad = radians(kAngleErrorDeg) * std::sqrt(dot(axis, axis) / 3);
  truth.particle.angles = euler_angles(multiply(rotation_about(axis, error_rad), euler_matrix(stated.angles)));
  truth.particle.shift_x_px += normal(random, kShiftErrorPx);
  truth.particle.shift_y_px += normal(random, kShiftErrorPx);
  const double lot = uniform(random, 0, 3 / kJunkShare);
  if (lot < 1) {
    truth.kind = Kind::empty;
  } else if (lot < 2) {
    truth.kind = Kind::contaminant;
  } else if (lot < 3) {
    const EulerAngles wrong = any_angles(random);
    truth.particle.angles = simulation.helix ? EulerAngles{wrong.rot_deg, 90, stated.angles.psi_deg + 180} : wrong;
  }
  return truth;
}

std::vector<Truth> make_realistic(const Simulation& simulation, std::span<Particle> particles) {
  std::mt19937_64 random = random_stream(simulation.seed, Stream::truth);
  std::vector<Truth> truths;
  for (std::size_t first = 0; first < particles.size(); first += kRowsPerMicrograph) {
    const Micrograph micrograph(simulation, site_of(simulation, first).micrograph);
    for (Particle& stated :
         particles.subspan(first, std::min<std::size_t>(kRowsPerMicrograph, particles.size() - first))) {
      stated.ctf = micrograph.ctf;
      Truth& truth = truths.emplace_back(random_truth(simulation, stated, random));
      truth.ice = micrograph.ice;
      truth.contrast *= std::exp(-0.35F * (micrograph.ice - 1));
      add_defocus(truth.particle.ctf, normal(random, 100 * micrograph.ice));
      add_defocus(stated.ctf, micrograph.defocus_error_angstrom);
    }
  }
  return truths;
}

RealisticCamera::RealisticCamera(const Simulation& simulation, Projector projector, float noise_sigma)
    : simulation_(simulation), projector_(std::move(projector)), noise_sigma_(noise_sigma) {
  std::mt19937_64 random = random_stream(simulation.seed, Stream::frost);
  frost_ = random_phantom(random, 0.08 * simulation.box_px, std::max(1, simulation.gaussians / 60), {&kIdentity3, 1});
  const Grid frame{projector_.frame_px()};
  for (int row = 0; row < frame.size; ++row) {
    for (int x = 0; x < frame.row_length(); ++x) {
      const double per_px = std::hypot(x, frame.unwrap(row)) / frame.size;
      const double k2 = std::pow(per_px / simulation.pixel_angstrom, 2);
      // Stain shows nothing finer than its grain, and gathers in a dark ring about the particle.
      transfer_.push_back(simulation.stain ? std::exp(-200 * k2) * (1 - 0.6 * std::exp(-1e4 * k2)) : 1);
      ice_amplitude_.push_back(simulation.stain ? std::exp(-100 * k2) : std::sqrt(0.3) * std::exp(-15 * k2));
      shot_power_.push_back(0.6 * (1 - 0.6 * per_px * per_px));
      inelastic_power_.push_back(1.5 / (1 + k2 / (0.025 * 0.025)));
    }
  }
}

std::vector<Figure> RealisticCamera::figures(const Phantom& phantom, const Truth& truth,
                                             std::mt19937_64& random) const {
  std::vector<Figure> found;
  const auto add_at = [&](const Phantom& what, double x_px, double y_px, double contrast) {
    found.push_back(
        {&what,
         {.angles = any_angles(random), .shift_x_px = static_cast<float>(x_px), .shift_y_px = static_cast<float>(y_px)},
         contrast});
  };
  if (truth.kind == Kind::particle) found.push_back({&phantom, truth.particle, truth.contrast});
  if (truth.kind == Kind::contaminant) {
    const std::array<double, 2> place{normal(random, 3), normal(random, 3)};
    add_at(frost_, place[0], place[1], uniform(random, 1, 4));
  }
  if (simulation_.helix) return found;
  // Each of six places around the particle is taken in one of three.
  const double start_rad = uniform(random, 0, std::numbers::pi);
  for (int place = 0; place < 6; ++place) {
    if (uniform(random, 0, 3) > 1) continue;
    const double distance_px = phantom.radius_px * uniform(random, 2.0, 2.6);
    const double angle_rad = start_rad + place * std::numbers::pi / 3;
    add_at(phantom, distance_px * std::cos(angle_rad), distance_px * std::sin(angle_rad), truth.contrast);
  }
  return found;
}

void RealisticCamera::take(const Phantom& phantom, const Truth& truth, std::mt19937_64& random,
                           std::span<float> image) {
  const std::span<std::complex<float>> spectrum = projector_.expose(figures(phantom, truth, random));
  // The ice's own structure passes through the CTF, and so shows Thon rings. The camera's noise does not.
  const auto side = static_cast<float>(projector_.frame_px());
  const float part_sigma = noise_sigma_ / std::numbers::sqrt2_v<float>;
  const auto noise = [&](float sigma) { return std::complex<float>{normal(random, sigma), normal(random, sigma)}; };
  for (std::size_t i = 0; i < spectrum.size(); ++i) {
    spectrum[i] = spectrum[i] * transfer_[i] + noise(part_sigma * side * std::sqrt(truth.ice) * ice_amplitude_[i]);
  }
  projector_.apply_ctf(truth.particle);
  for (std::size_t i = 0; i < spectrum.size(); ++i) {
    spectrum[i] += noise(part_sigma / side * std::sqrt(shot_power_[i] + truth.ice * inelastic_power_[i]));
  }
  projector_.develop(image);
  normalize(image, simulation_.box_px, noise_sigma_);
}

void add_coloured_noise(std::span<float> image, int side_px, float sigma, std::mt19937_64& random) {
  // The coarse part remembers its left and upper neighbours, and has a variance of 1.
  constexpr float kMemory = 0.6F;
  constexpr float kCoarseShare = 0.3F;
  const float fresh = std::sqrt(1 - kMemory * kMemory);
  std::vector<float> above(side_px);
  for (float& value : above) value = normal(random, 1);
  for (int y = 0; y < side_px; ++y) {
    float left = normal(random, 1);
    for (int x = 0; x < side_px; ++x) {
      left = kMemory * left + normal(random, fresh);
      above[x] = kMemory * above[x] + fresh * left;
      image[std::size_t{1} * y * side_px + x] +=
          sigma * (std::sqrt(kCoarseShare) * above[x] + normal(random, std::sqrt(1 - kCoarseShare)));
    }
  }
}

}  // namespace recfourier::tools
