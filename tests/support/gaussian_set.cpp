#include "support/gaussian_set.hpp"

#include <cmath>
#include <cstring>
#include <numbers>
#include <random>

namespace recfourier::test {
namespace {

struct Gaussian {
  Vector3 centre_px;
  double sigma_px;
  double height;
};

std::vector<Gaussian> gaussians(int box) {
  std::mt19937 random(7);
  std::uniform_real_distribution<double> place(-0.15 * box, 0.15 * box);
  std::uniform_real_distribution<double> size(1.2, 1.6);
  std::vector<Gaussian> all(8);
  for (Gaussian& g : all) g = {{place(random), place(random), place(random)}, size(random), size(random)};
  return all;
}

std::vector<double> profile(int box, double centre_px, double sigma_px) {
  std::vector<double> values(box);
  for (int i = 0; i < box; ++i) {
    const int x = i - box / 2;
    values[i] = std::exp(-0.5 * std::pow((x - centre_px) / sigma_px, 2));
  }
  return values;
}

}  // namespace

ImageSet gaussian_set(int box, int count, double noise, std::uint32_t seed) {
  std::mt19937 random(seed);
  std::uniform_real_distribution<float> any(-1, 1);
  std::normal_distribution<float> normal;
  ImageSet set;
  set.optics = {{.box_px = box,
                 .pixel_angstrom = 2,
                 .voltage_kv = 300,
                 .spherical_aberration_mm = 2.7,
                 .amplitude_contrast = 0.1}};
  const std::vector<Gaussian> object = gaussians(box);
  for (int i = 0; i < count; ++i) {
    const float defocus_angstrom = 12000 + 5000 * any(random);
    const Particle particle{
        .angles = {180 * any(random), static_cast<float>(degrees(std::acos(any(random)))), 180 * any(random)},
        .shift_x_px = any(random),
        .shift_y_px = any(random),
        .ctf = {defocus_angstrom + 400, defocus_angstrom - 400, 90 * any(random)},
        .id = static_cast<std::uint32_t>(i)};
    std::vector<float> image(std::size_t{1} * box * box);
    for (float& pixel : image) pixel = static_cast<float>(noise) * normal(random);
    for (const Gaussian& g : object) {
      const Vector3 at = multiply(euler_matrix(particle.angles), g.centre_px);
      const std::vector<double> along_x = profile(box, at[0] - particle.shift_x_px, g.sigma_px);
      const std::vector<double> along_y = profile(box, at[1] - particle.shift_y_px, g.sigma_px);
      const double peak = g.height * g.sigma_px * std::sqrt(2 * std::numbers::pi);
      for (int y = 0; y < box; ++y) {
        for (int x = 0; x < box; ++x) image[y * box + x] += static_cast<float>(peak * along_y[y] * along_x[x]);
      }
    }
    set.particles.push_back(particle);
    set.images.push_back(std::move(image));
  }
  return set;
}

Volume gaussian_volume(int box) {
  Volume volume(box, 2);
  for (const Gaussian& g : gaussians(box)) {
    const std::vector<double> along_x = profile(box, g.centre_px[0], g.sigma_px);
    const std::vector<double> along_y = profile(box, g.centre_px[1], g.sigma_px);
    const std::vector<double> along_z = profile(box, g.centre_px[2], g.sigma_px);
    for (int z = 0; z < box; ++z) {
      for (int y = 0; y < box; ++y) {
        for (int x = 0; x < box; ++x) {
          volume.at(x, y, z) += static_cast<float>(g.height * along_z[z] * along_y[y] * along_x[x]);
        }
      }
    }
  }
  return volume;
}

void insert_all(Backend& backend, const Plan& plan, const ImageSet& set, std::size_t batch_size) {
  const auto frame = [&](std::size_t i) { return plan.frame_index(set.particles[i].optics); };
  for (std::size_t start = 0, end = 0; start < set.particles.size(); start = end) {
    while (end < set.particles.size() && end - start < batch_size && frame(end) == frame(start)) ++end;
    const auto read = [&](std::size_t first, std::size_t count, std::byte* out) {
      for (std::size_t i = 0; i < count; ++i) {
        const std::vector<float>& image = set.images.at(start + first + i);
        std::memcpy(out + i * image.size() * sizeof(float), image.data(), image.size() * sizeof(float));
      }
    };
    backend.insert({std::span(set.particles).subspan(start, end - start), PixelFormat{}, read});
  }
}

double map_difference(const Volume& map, const Volume& reference) {
  if (map.box != reference.box) return INFINITY;
  double error_sq = 0;
  double total_sq = 0;
  for (std::size_t i = 0; i < map.voxels.size(); ++i) {
    error_sq += std::pow(1.0 * map.voxels[i] - reference.voxels[i], 2);
    total_sq += std::pow(reference.voxels[i], 2);
  }
  return error_sq == 0 ? 0 : std::sqrt(error_sq / total_sq);
}

}  // namespace recfourier::test
