#include "recfourier/core/slices.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <numbers>

#include "recfourier/core/ctf.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/views.hpp"

namespace recfourier {
namespace {

using std::numbers::pi;

/// The symmetric form xx x² + xy x y + yy y².
struct Quadratic {
  double xx, xy, yy;
};

/// The form's value at `step` · M p, as a form in p.
Quadratic in_samples(Quadratic f, const std::array<double, 4>& m, double step) {
  const double s2 = step * step;
  return {s2 * (f.xx * m[0] * m[0] + f.xy * m[0] * m[2] + f.yy * m[2] * m[2]),
          s2 * (2 * f.xx * m[0] * m[1] + f.xy * (m[0] * m[3] + m[1] * m[2]) + 2 * f.yy * m[2] * m[3]),
          s2 * (f.xx * m[1] * m[1] + f.xy * m[1] * m[3] + f.yy * m[3] * m[3])};
}

bool any_nonzero(std::span<const double> values) {
  return std::ranges::any_of(values, [](double value) { return value != 0; });
}

bool is_plain(const Settings& settings, const Optics& optics) {
  if (settings.ctf != CtfMode::weighted) return settings.ctf == CtfMode::none;
  if (settings.only_flip_phases || settings.intact_first_peak) return false;
  return settings.ewald == Ewald::off && !optics.premultiplied && optics.mtf.empty() &&
         !any_nonzero(optics.beam_tilt_mrad) && !any_nonzero(optics.odd_zernike_rad) &&
         !any_nonzero(optics.even_zernike_rad);
}

/// The fraction of `turns` in units of 2⁻⁶⁴.
std::uint64_t fixed_point(double turns) {
  const auto magnitude = static_cast<std::uint64_t>(std::ldexp(std::fmod(std::abs(turns), 1), 64));
  return turns < 0 ? -magnitude : magnitude;
}

void add_ctf(const Optics& optics, const Frame& frame, CtfMode mode, SpectrumTerms& terms) {
  const ParticleCtf& ctf = terms.ctf;
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double mean = (1.0 * ctf.defocus_u_angstrom + ctf.defocus_v_angstrom) / 2;
  const double excess = (1.0 * ctf.defocus_u_angstrom - ctf.defocus_v_angstrom) / 2;
  const double along = excess * std::cos(2 * radians(ctf.defocus_angle_deg));
  const double across = excess * std::sin(2 * radians(ctf.defocus_angle_deg));
  const Quadratic k2 = in_samples({1, 0, 1}, optics.magnification, frame.step_per_angstrom());
  const Quadratic defocus =
      in_samples({mean + along, 2 * across, mean - along}, optics.magnification, frame.step_per_angstrom());
  terms.k2_xx = k2.xx;
  terms.k2_xy = k2.xy;
  terms.k2_yy = k2.yy;
  terms.chi_0 = (std::asin(optics.amplitude_contrast) + ctf.phase_shift_rad) / (2 * pi);
  terms.chi_xx = lambda / 2 * defocus.xx;
  terms.chi_xy = lambda / 2 * defocus.xy;
  terms.chi_yy = lambda / 2 * defocus.yy;
  const double chi_4 = -optics.spherical_aberration_mm * 1e7 * lambda * lambda * lambda / 4;
  terms.chi_4 = chi_4;
  terms.decay_angstrom2 = -ctf.bfactor_angstrom2 / 4;
  if (mode != CtfMode::divided) return;
  const std::array turns{std::asin(optics.amplitude_contrast) / (2 * pi),
                         lambda / 2 * defocus.xx,
                         lambda / 2 * defocus.xy,
                         lambda / 2 * defocus.yy,
                         chi_4 * k2.xx * k2.xx,
                         chi_4 * 2 * k2.xx * k2.xy,
                         chi_4 * (k2.xy * k2.xy + 2 * k2.xx * k2.yy),
                         chi_4 * 2 * k2.xy * k2.yy,
                         chi_4 * k2.yy * k2.yy};
  std::ranges::transform(turns, terms.chi_fixed, fixed_point);
}

SpectrumTerms spectrum_terms(const Plan& plan, const Particle& particle, std::size_t image) {
  const Optics& optics = plan.optics()[particle.optics];
  const Frame& frame = plan.frame_of(particle.optics);
  SpectrumTerms terms{};
  terms.image = static_cast<std::uint32_t>(image);
  terms.optics = particle.optics;
  terms.radius_sq = frame.radius_sq;
  terms.step_per_angstrom = frame.step_per_angstrom();
  terms.shift_x_turns = 1.0 * particle.shift_x_px / frame.padded_px;
  terms.shift_y_turns = 1.0 * particle.shift_y_px / frame.padded_px;
  terms.value_scale = frame.value_scale * particle.scale * particle.scale;
  terms.plain = is_plain(plan.settings(), optics);
  terms.ctf = particle.ctf;
  terms.dose_per_angstrom2 = particle.dose_per_angstrom2;
  if (plan.settings().ctf != CtfMode::none) add_ctf(optics, frame, plan.settings().ctf, terms);
  return terms;
}

/// One copy of a helix's unit, for the operators that keep z (z_sign = 1) or for those that turn it over.
struct CopyGroup {
  double rise_voxels;  ///< j h · z_sign: the phase is -2π (Aᵀ q)z · this / P.
  std::vector<Matrix3> operators;
};

std::vector<CopyGroup> copy_groups(const Plan& plan) {
  const std::vector<Matrix3>& cosets = plan.symmetry().coset_operators;
  const std::optional<Helix>& helix = plan.settings().helix;
  if (plan.settings().copies != Copies::inserted) return {{0, {kIdentity3}}};
  if (!helix) return {{0, cosets}};
  std::vector<CopyGroup> groups;
  for (int i = 0; i < helix->count; ++i) {
    const int j = i - helix->count / 2;
    const Matrix3 turn = rotation_about({0, 0, 1}, radians(j * helix->twist_deg));
    for (const int z_sign : {1, -1}) {
      CopyGroup group{z_sign * j * helix->rise_angstrom / plan.voxel_angstrom(), {}};
      for (const Matrix3& g : cosets) {
        if (g[2][2] * z_sign > 0) group.operators.push_back(multiply(turn, g));
      }
      if (!group.operators.empty()) groups.push_back(std::move(group));
    }
  }
  return groups;
}

/// The map from an image frequency p to its place in the slice's plane, in voxels, and what follows from it.
struct InPlane {
  InPlane(const Plan& plan, const Particle& particle) {
    const auto& m = plan.optics()[particle.optics].magnification;
    const double step = plan.frame_of(particle.optics).spacing_voxels / particle.scale;
    forward = {step * m[0], step * m[1], step * m[2], step * m[3]};
    const double area = forward[0] * forward[3] - forward[1] * forward[2];
    inverse = {forward[3] / area, -forward[1] / area, -forward[2] / area, forward[0] / area};
    metric = in_samples({1, 0, 1}, m, step);
  }
  /// The most that one coordinate of p changes over one voxel.
  double samples_per_voxel() const {
    return std::max(std::hypot(inverse[0], inverse[1]), std::hypot(inverse[2], inverse[3]));
  }
  /// The most voxels that a unit step of p spans.
  double voxels_per_sample() const {
    return std::sqrt((metric.xx + metric.yy + std::hypot(metric.xx - metric.yy, metric.xy)) / 2);
  }

  std::array<double, 4> forward{};
  std::array<double, 4> inverse{};
  Quadratic metric{};
};

SplitForm split_form(const Vector3& coefficients) {
  SplitForm form{};
  for (int i = 0; i < 3; ++i) {
    form.coarse[i] = std::round(coefficients[i] / SplitForm::kCoarseStep) * SplitForm::kCoarseStep;
    form.fine[i] = coefficients[i] - form.coarse[i];
  }
  return form;
}

/// `axes` has the image's x, y and normal as rows.
Slice placed_slice(const Matrix3& axes, const InPlane& plane, bool fast) {
  const Vector3& normal = axes[2];
  Slice slice{};
  Vector3 u{};
  Vector3 v{};
  for (int i = 0; i < 3; ++i) {
    slice.u[i] = u[i] = plane.inverse[0] * axes[0][i] + plane.inverse[1] * axes[1][i];
    slice.v[i] = v[i] = plane.inverse[2] * axes[0][i] + plane.inverse[3] * axes[1][i];
    slice.n[i] = normal[i];
    if (std::abs(normal[i]) > std::abs(normal[slice.axis])) slice.axis = i;
  }
  slice.metric_xx = plane.metric.xx;
  slice.metric_xy = plane.metric.xy;
  slice.metric_yy = plane.metric.yy;
  if (fast) {
    Vector3 crossing{};
    for (int i = 0; i < 3; ++i) crossing[i] = i == slice.axis ? 0 : -normal[i] / normal[slice.axis];
    slice.nearest = {split_form(crossing), split_form(u), split_form(v)};
  }
  return slice;
}

/// Widens the set's bounds for one more particle.
void cover(SliceSet& set, const Plan& plan, const Frame& frame, const InPlane& plane, double curvature) {
  constexpr int kMaxTaps = 64;
  const bool fast = plan.settings().fast;
  const double blob_voxels = std::sqrt(plan.blob().support_sq());
  const double taps = fast ? 1 : std::ceil(2 * blob_voxels * plane.samples_per_voxel());
  if (!(taps <= kMaxTaps)) {
    throw Error(
        fmt::format("the blob would span {} image frequencies, and the limit is {}: check the scale column, "
                    "the pixel sizes and --padding",
                    taps, kMaxTaps));
  }
  set.taps = std::max(set.taps, static_cast<int>(taps));
  const double rim = (std::sqrt(frame.radius_sq) + (fast ? 1 : 0)) * plane.voxels_per_sample();
  const double radius = std::hypot(rim, curvature * rim * rim) + (fast ? 1 : blob_voxels);
  set.radius_voxels = std::max<float>(set.radius_voxels, std::min<double>(radius, plan.grid().size));
}

/// A later and slower handover lowers the error, and leaves more samples.
Handover handover_of(const Frame& frame) {
  return {std::max(16, frame.box_px / 4), std::max(26, 2 * frame.box_px / 5)};
}

Density density_of(const Plan& plan) {
  const Settings& settings = plan.settings();
  if (settings.method == Method::xmipp) return settings.fast ? Density::flat : Density::doubled_axis;
  // The checkerboard repeats the image at (±N, ±N), which has to be clear of the image and of the map.
  const auto has_room = [](const Frame& frame) {
    return frame.padded_px == 2 * frame.box_px && frame.spacing_voxels <= 1.1;
  };
  return !settings.fast && std::ranges::all_of(plan.frames(), has_room) ? Density::checkered : Density::radial;
}

int side_bands(const Plan& plan) { return plan.settings().ewald == Ewald::off ? 1 : 2; }

}  // namespace

int spectra_per_image(const Plan& plan) { return side_bands(plan) * static_cast<int>(copy_groups(plan).size()); }

int slices_per_image(const Plan& plan) {
  if (plan.settings().copies != Copies::inserted) return side_bands(plan);
  return side_bands(plan) * plan.settings().helix.value_or(Helix{}).count *
         static_cast<int>(plan.symmetry().coset_operators.size());
}

SliceSet make_slices(const Plan& plan, std::span<const Particle> particles) {
  const Settings& settings = plan.settings();
  const std::vector<CopyGroup> groups = copy_groups(plan);
  const double size = plan.grid().size;
  const double width_angstrom = size * plan.voxel_angstrom();
  SliceSet set;
  set.spectra.reserve(particles.size() * spectra_per_image(plan));
  set.slices.reserve(particles.size() * slices_per_image(plan));

  for (std::size_t image = 0; image < particles.size(); ++image) {
    const Particle& particle = particles[image];
    if (particle.weight == 0) continue;
    const Frame& frame = plan.frame_of(particle.optics);
    const Matrix3 a = euler_matrix(particle.angles);
    const InPlane plane(plan, particle);
    const SpectrumTerms common = spectrum_terms(plan, particle, image);
    const double weight = particle.weight * frame.weight_scale * plan.symmetry().grid_operators.size();
    // ζ = λ k² / 2, in voxels.
    const double curvature =
        settings.ewald == Ewald::off
            ? 0
            : wavelength_angstrom(plan.optics()[particle.optics].voltage_kv) / (2 * width_angstrom);
    cover(set, plan, frame, plane, curvature);

    for (const CopyGroup& group : groups) {
      for (int band = 0; band < side_bands(plan); ++band) {
        const double side = band == 0 ? 1 : -1;
        const double turns_per_voxel = group.rise_voxels / size;
        SpectrumTerms terms = common;
        terms.shift_x_turns += turns_per_voxel * (a[0][2] * plane.forward[0] + a[1][2] * plane.forward[2]);
        terms.shift_y_turns += turns_per_voxel * (a[0][2] * plane.forward[1] + a[1][2] * plane.forward[3]);
        terms.rise_turns_angstrom2 =
            turns_per_voxel * a[2][2] * side * curvature * std::pow(width_angstrom / particle.scale, 2);
        if (settings.ewald != Ewald::off) terms.side_band = settings.ewald == Ewald::positive ? side : -side;
        for (const Matrix3& g : group.operators) {
          Slice slice = placed_slice(multiply(a, transpose(g)), plane, settings.fast);
          slice.curvature = side * curvature;
          slice.weight = weight;
          slice.spectrum = static_cast<std::uint32_t>(set.spectra.size());
          slice.sum = particle.sum;
          set.slices.push_back(slice);
        }
        set.spectra.push_back(terms);
      }
    }
  }
  return set;
}

SampleRule sample_rule(const Plan& plan, const Frame& frame) {
  const Settings& settings = plan.settings();
  return {.radius_sq = frame.radius_sq,
          .reach = frame.reach,
          .density = density_of(plan),
          .handover = handover_of(frame),
          .ctf = settings.ctf,
          .phase_flipped = settings.phase_flipped,
          .only_flip_phases = settings.only_flip_phases,
          .intact_first_peak = settings.intact_first_peak,
          .min_ctf = settings.min_ctf,
          .mask_diameter_angstrom = static_cast<float>(settings.mask_diameter_angstrom)};
}

View make_view(const Plan& plan, const Particle& particle) {
  View view{};
  view.map = particle.sum;
  view.terms = spectrum_terms(plan, particle, 0);
  const double padded_px = plan.frame_of(particle.optics).padded_px;
  view.terms.value_scale = 1 / (view.terms.value_scale * padded_px * padded_px);
  double height_voxels_angstrom2 = 0;
  if (const Ewald ewald = plan.settings().ewald; ewald != Ewald::off) {
    view.terms.side_band = ewald == Ewald::positive ? 1 : -1;
    height_voxels_angstrom2 = wavelength_angstrom(plan.optics()[particle.optics].voltage_kv) / 2 * plan.grid().size *
                              plan.voxel_angstrom() / (particle.scale * particle.scale);
  }
  const Matrix3 a = euler_matrix(particle.angles);
  const InPlane plane(plan, particle);
  for (int i = 0; i < 3; ++i) {
    view.along_x[i] = plane.forward[0] * a[0][i] + plane.forward[2] * a[1][i];
    view.along_y[i] = plane.forward[1] * a[0][i] + plane.forward[3] * a[1][i];
    view.bend[i] = height_voxels_angstrom2 * a[2][i];
  }
  return view;
}

SampleRule projection_rule(const Plan& plan, const Frame& frame) {
  SampleRule rule = sample_rule(plan, frame);
  rule.radius_sq = frame.padded_px * frame.padded_px / 4;
  rule.reach = Grid{frame.padded_px}.reach();
  rule.density = Density::flat;
  return rule;
}

OpticsTables projection_tables(const Plan& plan) {
  OpticsTables tables = optics_tables(plan);
  for (float& gain : tables.mtf_gains) gain = gain > 0 ? 1 / gain : 0;
  return tables;
}

}  // namespace recfourier
