#include "cpu_reference/reference_samples.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/ctf.hpp"
#include "recfourier/core/fft.hpp"

namespace recfourier::reference {
namespace {

using Complex = std::complex<double>;
using std::numbers::pi;

/// The mean of the pixels with |x| > N/2.
double background(std::span<const float> pixels, int box) {
  double sum = 0;
  int count = 0;
  for (int row = 0; row < box; ++row) {
    for (int column = 0; column < box; ++column) {
      const int x = column - box / 2;
      const int y = row - box / 2;
      if (4 * (x * x + y * y) <= box * box) continue;
      sum += pixels[row * box + column];
      ++count;
    }
  }
  return sum / count;
}

/// The transform of the image less `level`, with its centre at the origin of a frame of zeros.
std::vector<Complex> padded_transform(std::span<const float> pixels, const Frame& frame, double level) {
  const int box = frame.box_px;
  const int size = frame.padded_px;
  std::vector<Complex> data(std::size_t{1} * size * size);
  auto* buffer = reinterpret_cast<fftw_complex*>(data.data());
  const auto fft =
      make_fft_plan([&] { return fftw_plan_dft_2d(size, size, buffer, buffer, FFTW_FORWARD, FFTW_ESTIMATE); });
  for (int row = 0; row < box; ++row) {
    for (int column = 0; column < box; ++column) {
      data[(row - box / 2 + size) % size * size + (column - box / 2 + size) % size] =
          pixels[row * box + column] - level;
    }
  }
  fftw_execute(fft.get());
  return data;
}

bool is_checkered(const Plan& plan) {
  for (const Frame& frame : plan.frames()) {
    if (frame.padded_px != 2 * frame.box_px || frame.spacing_voxels > 1.1) return false;
  }
  return !plan.settings().fast;
}

/// ρ(p), with the checkerboard's factor.
double density(const Settings& settings, const Frame& frame, bool checkered, int px, int py) {
  if (settings.method == Method::xmipp) return px == 0 && !settings.fast ? 2 : 1;
  const double radius = std::hypot(px, py);
  const int start = std::max(16, frame.box_px / 4);
  const int end = std::max(26, 2 * frame.box_px / 5);
  const double s = checkered ? std::clamp((radius - start) / (end - start), 0.0, 1.0) : 0;
  return std::max(radius, 1.0 / 6) * (1 + ((px + py) % 2 == 0 ? 1 : -1) * s * s * (3 - 2 * s));
}

void apply_xmipp_ctf(const Settings& settings, double c, Sample& sample) {
  if (settings.phase_flipped) c = std::abs(c);
  if (std::abs(c) >= settings.min_ctf) {
    sample.value /= c;
  } else {
    sample.value *= c;
    sample.weight *= std::abs(c);
  }
}

/// Appends the sample with RELION's CTF: once, or once for each side band.
void add_with_relion_ctf(const Plan& plan, const Particle& particle, Frequency stored, Sample sample,
                         std::vector<Sample>& samples) {
  const Settings& settings = plan.settings();
  const Optics& optics = plan.optics()[particle.optics];
  const Frequency k = magnified(optics, stored);
  const double chi = relion_chi_rad(optics, particle.ctf, k);
  const double envelope = relion_envelope(particle.ctf, k) * dose_weight(particle.dose_per_angstrom2, k);
  const double sin_chi = settings.intact_first_peak && std::abs(chi) < pi / 2 ? 1 : std::sin(chi);
  const double c = settings.only_flip_phases ? (sin_chi < 0 ? -1 : 1) * particle.ctf.scale : envelope * sin_chi;
  sample.value *= std::polar(1.0, -odd_phase_rad(optics, k)) *
                  plan.mtf_gain(particle.optics, std::hypot(stored.x_per_angstrom, stored.y_per_angstrom));
  if (settings.phase_flipped && c < 0 && !optics.premultiplied) sample.value = -sample.value;

  if (settings.ewald == Ewald::off) {
    if (!optics.premultiplied) sample.value *= c;
    sample.weight *= c * c;
    samples.push_back(sample);
    return;
  }

  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double k2 = k.x_per_angstrom * k.x_per_angstrom + k.y_per_angstrom * k.y_per_angstrom;
  const double x = pi * lambda * k2 * settings.mask_diameter_angstrom;
  const double coherence = x < 1e-3 ? 1 : 3 * (std::sin(x) - x * std::cos(x)) / (x * x * x);
  const double width_angstrom = plan.grid().size * plan.voxel_angstrom();
  const double height_voxels = lambda * dot(sample.position_voxels, sample.position_voxels) / (2 * width_angstrom);
  for (const double side : {1.0, -1.0}) {
    Sample band = sample;
    band.position_voxels[2] = (settings.ewald == Ewald::positive ? side : -side) * height_voxels;
    band.value *= envelope * Complex(std::sin(chi), side * std::cos(chi)) / 2.0;
    band.weight *= envelope * envelope * ((1 - coherence) / 2 + coherence * std::sin(chi) * std::sin(chi)) / 2;
    samples.push_back(band);
  }
}

}  // namespace

Vector3 in_plane_voxels(const Plan& plan, const Particle& particle, double px, double py) {
  const auto& m = plan.optics()[particle.optics].magnification;
  const double step_voxels = plan.frame_of(particle.optics).spacing_voxels / particle.scale;
  return {step_voxels * (m[0] * px + m[1] * py), step_voxels * (m[2] * px + m[3] * py), 0};
}

std::vector<Sample> image_samples(const Plan& plan, const Particle& particle, std::span<const float> pixels) {
  const Settings& settings = plan.settings();
  const Optics& optics = plan.optics()[particle.optics];
  const Frame& frame = plan.frame_of(particle.optics);
  const int size = frame.padded_px;
  const double level = settings.method == Method::least_squares ? background(pixels, frame.box_px) : 0;
  const std::vector<Complex> transform = padded_transform(pixels, frame, level);

  const bool checkered = is_checkered(plan);
  std::vector<Sample> samples;
  for (int py = -frame.reach; py <= frame.reach; ++py) {
    for (int px = -frame.reach; px <= frame.reach; ++px) {
      const double rho = density(settings, frame, checkered, px, py);
      if (px * px + py * py > frame.radius_sq || rho == 0) continue;
      const double shift_rad = -2 * pi * (1.0 * px * particle.shift_x_px + 1.0 * py * particle.shift_y_px) / size;
      const Complex f = transform[(py + size) % size * size + (px + size) % size] * std::polar(1.0, shift_rad) *
                        (frame.value_scale * particle.scale * particle.scale);
      const double weight = particle.weight * frame.weight_scale * rho;
      Sample sample{px, py, in_plane_voxels(plan, particle, px, py), f * weight, weight};

      const Frequency k{px * frame.step_per_angstrom(), py * frame.step_per_angstrom()};
      if (settings.ctf == CtfMode::weighted) {
        add_with_relion_ctf(plan, particle, k, sample, samples);
        continue;
      }
      if (settings.ctf == CtfMode::divided) {
        apply_xmipp_ctf(settings, xmipp_ctf(optics, particle.ctf, magnified(optics, k)), sample);
      }
      samples.push_back(sample);
    }
  }
  return samples;
}

}  // namespace recfourier::reference
