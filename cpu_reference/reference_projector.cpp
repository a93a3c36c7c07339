#include "recfourier/cpu_reference/reference_projector.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>
#include <utility>

#include "cpu_reference/reference_samples.hpp"
#include "recfourier/core/ctf.hpp"
#include "recfourier/core/fft.hpp"

namespace recfourier::reference {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

/// The spline's weight for the voxel `tap` (-1, 0 or 1) from the nearest one, which the sample is `t` past.
double spline_weight(int tap, double t) {
  return tap == 0 ? 0.75 - t * t - 2 * kSplineGamma : (0.5 + tap * t) * (0.5 + tap * t) / 2 + kSplineGamma;
}

/// The transform of a map, between its voxels too.
class MapTransform {
 public:
  MapTransform(const Plan& plan, std::span<const float> voxels) : grid_(plan.grid()), values_(grid_.voxels()) {
    const int size = grid_.size;
    const int box = plan.map_box();
    auto* padded = reinterpret_cast<double*>(values_.data());
    const auto fft = make_fft_plan([&] {
      return fftw_plan_dft_r2c_3d(size, size, size, padded, reinterpret_cast<fftw_complex*>(padded), FFTW_ESTIMATE);
    });
    const std::vector<double> correction = spline_correction(plan);
    const float* voxel = voxels.data();
    for (int z = 0; z < box; ++z) {
      for (int y = 0; y < box; ++y) {
        for (int x = 0; x < box; ++x) {
          padded[2 * row_start(y - box / 2, z - box / 2) + grid_.wrap(x - box / 2)] =
              *voxel++ * correction[x] * correction[y] * correction[z];
        }
      }
    }
    fftw_execute(fft.get());
  }

  Complex at(const Vector3& q) const {
    Vector3 nearest{};
    for (int i = 0; i < 3; ++i) nearest[i] = std::round(q[i] - std::copysign(kSplineTieVoxels, q[i]));
    Complex sum = 0;
    for (int z = -1; z <= 1; ++z) {
      for (int y = -1; y <= 1; ++y) {
        for (int x = -1; x <= 1; ++x) {
          sum += spline_weight(x, q[0] - nearest[0]) * spline_weight(y, q[1] - nearest[1]) *
                 spline_weight(z, q[2] - nearest[2]) * voxel({nearest[0] + x, nearest[1] + y, nearest[2] + z});
        }
      }
    }
    return sum;
  }

 private:
  std::size_t row_start(int y, int z) const {
    return (std::size_t{1} * grid_.wrap(z) * grid_.size + grid_.wrap(y)) * grid_.row_length();
  }

  Complex voxel(const Vector3& k) const {
    if (std::max({std::abs(k[0]), std::abs(k[1]), std::abs(k[2])}) > grid_.reach()) return 0;
    if (k[0] < 0) return std::conj(voxel({-k[0], -k[1], -k[2]}));
    return values_[row_start(static_cast<int>(k[1]), static_cast<int>(k[2])) + static_cast<int>(k[0])];
  }

  Grid grid_;
  std::vector<Complex> values_;
};

/// F(p) of a particle's image, with its shift.
Complex image_value(const Plan& plan, const Particle& particle, const MapTransform& map, const Matrix3& to_volume,
                    int px, int py) {
  const Settings& settings = plan.settings();
  const Optics& optics = plan.optics()[particle.optics];
  const Frame& frame = plan.frame_of(particle.optics);
  const Vector3 in_plane = in_plane_voxels(plan, particle, px, py);
  const auto slice = [&](double height_voxels) {
    return map.at(multiply(to_volume, Vector3{in_plane[0], in_plane[1], height_voxels}));
  };
  const double shift_rad = 2 * pi * (1.0 * px * particle.shift_x_px + 1.0 * py * particle.shift_y_px) / frame.padded_px;
  Complex factor = std::polar(1.0, shift_rad) / (frame.value_scale * particle.scale * particle.scale);
  if (settings.ctf == CtfMode::none) return factor * slice(0);

  const Frequency stored{px * frame.step_per_angstrom(), py * frame.step_per_angstrom()};
  const Frequency k = magnified(optics, stored);
  const double mtf_gain = plan.mtf_gain(particle.optics, std::hypot(stored.x_per_angstrom, stored.y_per_angstrom));
  factor *= std::polar(mtf_gain > 0 ? 1 / mtf_gain : 0, odd_phase_rad(optics, k));
  const double chi = relion_chi_rad(optics, particle.ctf, k);
  const double envelope = relion_envelope(particle.ctf, k) * dose_weight(particle.dose_per_angstrom2, k);
  const double sin_chi = settings.intact_first_peak && std::abs(chi) < pi / 2 ? 1 : std::sin(chi);
  const double c = settings.only_flip_phases ? (sin_chi < 0 ? -1 : 1) * particle.ctf.scale : envelope * sin_chi;
  if (optics.premultiplied) return factor * c * c * slice(0);
  if (settings.phase_flipped && c < 0) factor = -factor;
  if (settings.ewald == Ewald::off) return factor * c * slice(0);

  const double width_angstrom = plan.grid().size * plan.voxel_angstrom();
  const double height_voxels = (settings.ewald == Ewald::positive ? 1 : -1) * wavelength_angstrom(optics.voltage_kv) *
                               dot(in_plane, in_plane) / (2 * width_angstrom);
  const Complex band = envelope * Complex(std::sin(chi), -std::cos(chi)) / 2.0;
  return factor * (band * slice(height_voxels) + std::conj(band) * slice(-height_voxels));
}

class ReferenceProjector final : public Projector {
 public:
  ReferenceProjector(Plan plan, const ProjectorOptions& options)
      : plan_(std::move(plan)), options_(options), maps_(options.map_count) {
    check_projection_plan(plan_);
  }

  void set_map(int map, std::span<const float> voxels) override {
    check_map(plan_, options_, map, voxels.size());
    maps_[map].emplace(plan_, voxels);
  }

  void project(std::span<const Particle> particles, const ImageSink& sink) override {
    check_projected(plan_, options_, particles);
    for (std::size_t i = 0; i < particles.size(); ++i) {
      std::vector<float> image = image_of(particles[i]);
      sink(i, image);
    }
  }

 private:
  std::vector<float> image_of(const Particle& particle) const {
    const Frame& frame = plan_.frame_of(particle.optics);
    const int box = frame.box_px;
    std::vector<float> image(std::size_t{1} * box * box);
    const std::optional<MapTransform>& map = maps_[particle.sum];
    if (!map) return image;

    const int size = frame.padded_px;
    const auto place = [&](int x, int y) { return std::size_t{1} * Grid{size}.wrap(y) * size + Grid{size}.wrap(x); };
    std::vector<Complex> data(std::size_t{1} * size * size);
    auto* buffer = reinterpret_cast<fftw_complex*>(data.data());
    const auto fft =
        make_fft_plan([&] { return fftw_plan_dft_2d(size, size, buffer, buffer, FFTW_BACKWARD, FFTW_ESTIMATE); });
    const Matrix3 to_volume = transpose(euler_matrix(particle.angles));
    for (int py = -frame.reach; py <= frame.reach; ++py) {
      for (int px = -frame.reach; px <= frame.reach; ++px) {
        if (px * px + py * py > frame.radius_sq) continue;
        data[place(px, py)] = image_value(plan_, particle, *map, to_volume, px, py);
      }
    }
    fftw_execute(fft.get());
    for (int y = 0; y < box; ++y) {
      for (int x = 0; x < box; ++x) {
        image[y * box + x] = static_cast<float>(data[place(x - box / 2, y - box / 2)].real() / size / size);
      }
    }
    return image;
  }

  Plan plan_;
  ProjectorOptions options_;
  std::vector<std::optional<MapTransform>> maps_;
};

}  // namespace

std::unique_ptr<Projector> make_projector(const Plan& plan, const ProjectorOptions& options) {
  return std::make_unique<ReferenceProjector>(plan, options);
}

std::size_t projector_bytes(const Plan& plan, const ProjectorOptions& options) {
  const std::size_t padded_px = std::ranges::max(plan.frames(), {}, &Frame::padded_px).padded_px;
  return sizeof(Complex) * (options.map_count * plan.grid().voxels() + 2 * padded_px * padded_px);
}

}  // namespace recfourier::reference
