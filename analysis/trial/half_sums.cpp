#include "analysis/trial/half_sums.hpp"

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/ctf.hpp"

namespace recfourier::trial {
namespace {

using std::numbers::pi;

constexpr int kRingsPerShell = 8;
/// The spherical mean is found for this many images at a time, which the cache can hold.
constexpr int kImagesPerMean = 32;
constexpr float kCoarsestShells = 6;

// These have no branch and call nothing, so that the loops over an image's coefficients are vectorised.

float nearest(float value) {
  constexpr float kNoFraction = 0x1.8p23F;
  return (value + kNoFraction) - kNoFraction;
}

/// sin(2π turns) to 1e-4, within a quarter turn of 0.
float small_sine(float turns) {
  const float square = turns * turns;
  return turns * (6.28128F + square * (-41.0952F + square * 73.5855F));
}

void sine_and_cosine(float turns, float& sine, float& cosine) {
  const float rest = turns - nearest(turns);
  const float from_peak = 0.25F - std::abs(rest);
  sine = std::copysign(small_sine(0.25F - std::abs(from_peak)), rest);
  cosine = small_sine(from_peak);
}

Matrix3 pose_as_read(const EulerAngles& stated, const Reading& reading) {
  const float rot = stated.rot_deg * reading.angle_factor;
  const float tilt = stated.tilt_deg * reading.angle_factor;
  const float psi = stated.psi_deg * reading.angle_factor;
  switch (reading.angles) {
    case Angles::inverted:
      return euler_matrix({-psi, -tilt, -rot});
    case Angles::psi_negated:
      return euler_matrix({rot, tilt, -psi});
    case Angles::rot_negated:
      return euler_matrix({-rot, tilt, psi});
    case Angles::exchanged:
      return euler_matrix({psi, tilt, rot});
    case Angles::mirrored:
      return euler_matrix({-rot, tilt, -psi});
    case Angles::as_stated:
      break;
  }
  return euler_matrix({rot, tilt, psi});
}

/// What is constant over one image. k is in 1/Å, and angles are in turns.
struct ImageTerms {
  ImageTerms(const Sample& sample, const Particle& particle, const Reading& reading, int padding, int side) {
    const Settings& settings = sample.plan().settings();
    const Optics& optics = sample.plan().optics()[particle.optics];
    const double width_angstrom = optics.box_px * optics.pixel_angstrom * reading.pixel_factor;
    const double mirror = reading.angles == Angles::mirrored ? -1 : 1;
    for (int i = 0; i < 4; ++i) to_k[i] = optics.magnification[i] / width_angstrom;
    const int centre_px = optics.box_px / 2;
    shift_x = (particle.shift_x_px * reading.shift_factor - centre_px) / optics.box_px;
    shift_y = (particle.shift_y_px * reading.shift_factor * mirror - centre_px) / optics.box_px;

    const Matrix3 pose = pose_as_read(particle.angles, reading);
    const double voxels_per_k = padding * sample.width_angstrom() * reading.pixel_factor / particle.scale;
    const double lambda = settings.ctf == CtfMode::none ? 0 : wavelength_angstrom(optics.voltage_kv);
    for (int i = 0; i < 3; ++i) {
      along_x[i] = pose[0][i] * voxels_per_k;
      along_y[i] = pose[1][i] * voxels_per_k;
      along_k2[i] = pose[2][i] * voxels_per_k * reading.curvature * side * lambda / 2;
    }
    if (settings.ctf == CtfMode::none || reading.phases == Phases::no_ctf) return;

    const ParticleCtf& ctf = particle.ctf;
    const double mean = reading.defocus_factor * (ctf.defocus_u_angstrom + ctf.defocus_v_angstrom) / 2;
    const double excess = reading.defocus_factor * (ctf.defocus_u_angstrom - ctf.defocus_v_angstrom) / 2;
    const double twice_angle = 2 * mirror * radians(ctf.defocus_angle_deg * reading.defocus_angle_factor);
    // Xmipp's model has a phase shift only with a plate's radius.
    const bool shifts_phase =
        settings.ctf == CtfMode::weighted || std::abs(optics.xmipp.phase_plate_radius_per_angstrom) >= 0.0005;
    chi_0 = (std::asin(optics.amplitude_contrast * reading.amplitude_contrast_factor) +
             (shifts_phase ? ctf.phase_shift_rad * reading.phase_shift_factor : 0)) /
            (2 * pi);
    chi_xx = lambda / 2 * (mean + excess * std::cos(twice_angle));
    chi_xy = lambda * excess * std::sin(twice_angle);
    chi_yy = lambda / 2 * (mean - excess * std::cos(twice_angle));
    chi_4 = -optics.spherical_aberration_mm * 1e7 * lambda * lambda * lambda / 4;
    const bool flipped = settings.phase_flipped != (reading.phases == Phases::otherwise) && !optics.premultiplied;
    flips = flipped ? 1 : 0;
  }

  std::array<float, 4> to_k{};
  float shift_x = 0, shift_y = 0;
  std::array<float, 3> along_x{}, along_y{}, along_k2{};  ///< The place on the grid.
  float chi_0 = 0.25F, chi_xx = 0, chi_xy = 0, chi_yy = 0, chi_4 = 0;
  float flips = 0;  ///< 1 if the image's phases have been flipped.
};

}  // namespace

/// The coefficients of some images of one half, ready to be added.
struct HalfSums::Points {
  std::size_t count = 0;
  std::vector<float> re, im, weight;
  std::vector<std::int32_t> voxel;
  std::vector<std::int32_t> ring;
  // For one image.
  std::vector<float> envelope, even_turns, odd_turns;
  std::vector<std::int32_t> column, z;

  void make_room(std::size_t more) {
    for (auto* values : {&envelope, &even_turns, &odd_turns}) values->resize(std::max(values->size(), more));
    for (auto* values : {&column, &z}) values->resize(std::max(values->size(), more));
    if (count + more <= re.size()) return;
    for (auto* values : {&re, &im, &weight}) values->resize(2 * (count + more));
    for (auto* values : {&voxel, &ring}) values->resize(2 * (count + more));
  }
};

HalfSums::HalfSums(Shells shells, int padding, RoundPart round_part)
    : shells_(shells),
      padding_(padding),
      round_part_(round_part),
      reach_(static_cast<int>(std::lround(shells.outer * padding))),
      inner_sq_(static_cast<int>(std::pow(std::max(0.0, shells.inner * padding - 0.5), 2))),
      outer_sq_(reach_ * reach_ + reach_) {
  int count = 0;
  for (int y = -reach_; y <= reach_; ++y) {
    for (int x = -reach_; x <= reach_; ++x) {
      const int in_plane = x * x + y * y;
      const int first_z = static_cast<int>(std::ceil(std::sqrt(std::max(0, inner_sq_ - in_plane))));
      const int end_z = in_plane > outer_sq_ ? 0 : static_cast<int>(std::sqrt(outer_sq_ - in_plane)) + 1;
      columns_.push_back({count - first_z, static_cast<std::int16_t>(first_z), static_cast<std::int16_t>(end_z)});
      count += std::max(0, end_z - first_z);
    }
  }
  sums_.resize(count + 1);
  for (std::vector<Ring>& rings : rings_) rings.resize(static_cast<std::size_t>(kRingsPerShell * shells.outer) + 2);
}

// The loader picks the copy that suits the processor. Neither fuses a product with a sum, so both give the same bits.
#if defined(__x86_64__) && !defined(__clang__)
__attribute__((target_clones("avx2", "default")))
#endif
void HalfSums::append(const Sample& sample, const Spectrum& spectrum, const Reading& reading, int side,
                      Points& points) {
  const Particle& particle = spectrum.particle;
  const Optics& optics = sample.plan().optics()[particle.optics];
  const Lattice& lattice = *spectrum.lattice;
  const double width_angstrom = optics.box_px * optics.pixel_angstrom;
  const auto to_shells = static_cast<float>(sample.width_angstrom() / width_angstrom / particle.scale);
  const auto place_of = [&](double shell) {
    return std::ranges::lower_bound(lattice.radius, shell / to_shells) - lattice.radius.begin();
  };
  const std::ptrdiff_t first = place_of(shells_.inner);
  const auto count = static_cast<int>(place_of(shells_.outer) - first);
  points.make_room(count);
  const float* px = lattice.x.data() + first;
  const float* py = lattice.y.data() + first;
  const float* radius = lattice.radius.data() + first;
  const ImageTerms t(sample, particle, reading, padding_, side);

  // The envelope is taken as constant over a shell.
  const bool has_ctf = sample.plan().settings().ctf != CtfMode::none;
  for (int i = 0; i < count;) {
    const float shell = nearest(radius[i]);
    const auto end = static_cast<int>(std::lower_bound(radius + i + 1, radius + count, shell + 0.5F) - radius);
    const Frequency k{shell / width_angstrom, 0};
    const double envelope =
        has_ctf ? relion_envelope(particle.ctf, k) * dose_weight(particle.dose_per_angstrom2, k) : 1;
    std::fill(&points.envelope[i], &points.envelope[i] + (end - i), static_cast<float>(envelope));
    i = end;
  }
  std::fill_n(points.even_turns.begin(), count, 0.0F);
  std::fill_n(points.odd_turns.begin(), count, 0.0F);
  if (const OpticsTerms* terms = sample.aberrations(particle.optics)) {
    const float even_factor = reading.phases == Phases::no_ctf ? 0 : 1;
    for (int i = 0; i < count; ++i) {
      const float kx = t.to_k[0] * px[i] + t.to_k[1] * py[i];
      const float ky = t.to_k[2] * px[i] + t.to_k[3] * py[i];
      points.even_turns[i] = even_factor * detail::aberration_turns<0>(terms->even_turns, terms->even_degree, kx, ky);
      points.odd_turns[i] =
          reading.odd_factor * detail::aberration_turns<1>(terms->odd_turns, terms->odd_degree, kx, ky);
    }
  }

  const float* re = spectrum.re.data() + first;
  const float* im = spectrum.im.data() + first;
  const float* envelope = points.envelope.data();
  const float* even_turns = points.even_turns.data();
  const float* odd_turns = points.odd_turns.data();
  float* out_re = points.re.data() + points.count;
  float* out_im = points.im.data() + points.count;
  float* out_weight = points.weight.data() + points.count;
  std::int32_t* out_ring = points.ring.data() + points.count;
  std::int32_t* out_column = points.column.data();
  std::int32_t* out_z = points.z.data();
  const auto band = static_cast<float>(side);
  const auto reach = static_cast<float>(reach_);
  const int inner_sq = inner_sq_;
  const int outer_sq = outer_sq_;
#pragma omp simd
  for (int i = 0; i < count; ++i) {
    const float kx = t.to_k[0] * px[i] + t.to_k[1] * py[i];
    const float ky = t.to_k[2] * px[i] + t.to_k[3] * py[i];
    const float k2 = kx * kx + ky * ky;
    float sin_chi = 0;
    float cos_chi = 0;
    sine_and_cosine(
        t.chi_0 + (t.chi_xx * kx + t.chi_xy * ky) * kx + t.chi_yy * ky * ky + t.chi_4 * k2 * k2 - even_turns[i],
        sin_chi, cos_chi);
    // One side band of a curved slice is multiplied by sin χ ± i cos χ.
    const float gain = envelope[i] * (1 + t.flips * (std::copysign(1.0F, sin_chi) - 1));
    const float c_re = gain * sin_chi;
    const float c_im = gain * band * cos_chi;
    float sine = 0;
    float cosine = 0;
    sine_and_cosine(t.shift_x * px[i] + t.shift_y * py[i] + odd_turns[i], sine, cosine);
    const float centred_re = re[i] * cosine + im[i] * sine;
    const float centred_im = im[i] * cosine - re[i] * sine;

    const float exact_z = t.along_x[2] * kx + t.along_y[2] * ky + t.along_k2[2] * k2;
    const float mirror = std::copysign(1.0F, exact_z);
    const float x = nearest(mirror * (t.along_x[0] * kx + t.along_y[0] * ky + t.along_k2[0] * k2));
    const float y = nearest(mirror * (t.along_x[1] * kx + t.along_y[1] * ky + t.along_k2[1] * k2));
    const float z = nearest(mirror * exact_z);
    const auto radius_sq = static_cast<int>(x * x + y * y + z * z);
    const int outside = (radius_sq - inner_sq) >> 31 | (outer_sq - radius_sq) >> 31;
    out_re[i] = centred_re * c_re - centred_im * c_im;
    out_im[i] = mirror * (centred_re * c_im + centred_im * c_re);
    out_weight[i] = c_re * c_re + c_im * c_im;
    out_ring[i] = static_cast<int>(nearest(radius[i] * to_shells * kRingsPerShell));
    out_column[i] = static_cast<int>((y + reach) * (2 * reach + 1) + x + reach) | outside;
    out_z[i] = static_cast<int>(z);
  }
  std::int32_t* out_voxel = points.voxel.data() + points.count;
  const auto nowhere = static_cast<std::int32_t>(sums_.size() - 1);
  for (int i = 0; i < count; ++i) out_voxel[i] = out_column[i] < 0 ? nowhere : columns_[out_column[i]].start + out_z[i];
  for (int i = 0; i < count && radius[i] * to_shells < kCoarsestShells; ++i)
    coarse_power_ += re[i] * re[i] + im[i] * im[i];
  points.count += count;
}

void HalfSums::add(Points& points, int half) {
  std::vector<float> means(rings_[half].size());
  if (round_part_ == RoundPart::removed) {
    std::vector<Sum> rings(means.size());
    for (std::size_t i = 0; i < points.count; ++i) {
      rings[points.ring[i]].re += points.re[i];
      rings[points.ring[i]].weight += points.weight[i];
    }
    for (std::size_t ring = 0; ring < rings.size(); ++ring) {
      if (rings[ring].weight > 0) means[ring] = rings[ring].re / rings[ring].weight;
      rings_[half][ring].re += rings[ring].re;
      rings_[half][ring].weight += rings[ring].weight;
    }
  }
  constexpr std::size_t kAhead = 24;
  for (std::size_t i = 0; i < points.count; ++i) {
    __builtin_prefetch(&sums_[points.voxel[std::min(i + kAhead, points.count - 1)]][half]);
    Sum& sum = sums_[points.voxel[i]][half];
    sum.re += points.re[i] - points.weight[i] * means[points.ring[i]];
    sum.im += points.im[i];
    sum.weight += points.weight[i];
  }
  points.count = 0;
}

void HalfSums::insert(const Sample& sample, std::span<const Spectrum> spectra, const Reading& reading) {
  Points points;
  const int together = round_part_ == RoundPart::removed ? kImagesPerMean : 1;
  for (const int half : {0, 1}) {
    int waiting = 0;
    for (const Spectrum& spectrum : spectra) {
      if (spectrum.half != half) continue;
      append(sample, spectrum, reading, reading.curvature == 0 ? 0 : 1, points);
      if (reading.curvature != 0) append(sample, spectrum, reading, -1, points);
      if (++waiting % together == 0) add(points, half);
    }
    add(points, half);
  }
}

double HalfSums::round_total() const {
  double total = 0;
  for (std::size_t ring = 0; ring < rings_[0].size(); ++ring) {
    total += rings_[0][ring].re * rings_[1][ring].re / (rings_[0][ring].weight + rings_[1][ring].weight + 1e-12);
  }
  return total;
}

double HalfSums::round_share() const {
  double power = 0;
  for (const std::vector<Ring>& rings : rings_) {
    for (std::size_t ring = 0; ring < std::min<std::size_t>(rings.size(), kCoarsestShells * kRingsPerShell); ++ring) {
      power += rings[ring].re * rings[ring].re / (rings[ring].weight + 1e-12);
    }
  }
  return power / (coarse_power_ + 1e-12);
}

}  // namespace recfourier::trial
