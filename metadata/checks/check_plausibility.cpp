// Values that can be used, but that probably give a wrong map. A sound table, however unusual, must pass.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "metadata/reading/set_builder.hpp"
#include "recfourier/core/ctf.hpp"

namespace recfourier::metadata {
namespace {

using std::numbers::pi;

/// One value of the rows, sorted. Of a long table it holds an even sample.
class Peers {
 public:
  template <class Value>
  Peers(const ProjectionSet& set, Value&& value_of) {
    constexpr std::size_t kMostValues = 1U << 16U;
    const std::size_t count = std::min(set.particles.size(), kMostValues);
    for (std::size_t i = 0; i < count; ++i)
      values_.push_back(value_of(set.particles[i * set.particles.size() / count]));
    std::ranges::sort(values_);
  }

  /// For a factor, whose zeros only switch rows off.
  Peers& without_zeros() {
    std::erase(values_, 0.0F);
    return *this;
  }
  float quantile(double share) const {
    return values_.empty() ? 0 : values_[static_cast<std::size_t>(share * static_cast<double>(values_.size() - 1))];
  }
  float median() const { return quantile(0.5); }

 private:
  std::vector<float> values_;
};

/// Warns of the rows for which `is_far` holds, and shows the value of the first.
template <class Value, class Test>
void warn_of_rows(SetBuilder& builder, std::string_view what, float usual, Value&& value_of, Test&& is_far) {
  std::vector<std::uint32_t> ids;
  for (const Particle& particle : builder.set.particles) {
    if (is_far(particle)) ids.push_back(particle.id);
  }
  if (ids.empty()) return;
  builder.warning(fmt::format(
      "{}: the {} is far from the usual {:.4g} in {}, where it is {:.4g}{}, and a few such rows can spoil the map: "
      "correct or remove them",
      builder.set.table, what, usual, builder.set.list_rows(ids), value_of(builder.set.particles[ids[0]]),
      ids.size() > 1 ? " in the first" : ""));
}

float mean_defocus(const Particle& particle) {
  return std::abs(particle.ctf.defocus_u_angstrom + particle.ctf.defocus_v_angstrom) / 2;
}

/// With a phase plate, images are rightly taken in focus.
bool has_phase_plate(const Particle& particle) { return particle.ctf.phase_shift_rad != 0; }

void check_weights(SetBuilder& builder) {
  const auto weight = [](const Particle& particle) { return particle.weight; };
  Peers peers(builder.set, weight);
  // Weights are often skewed, and probabilities may be anything up to 1.
  const float most = std::max(1.0F, 100 * peers.without_zeros().quantile(0.9));
  warn_of_rows(builder, "weight", peers.median(), weight, [&](const Particle& row) { return row.weight > most; });
}

void check_scales(SetBuilder& builder) {
  constexpr float kFar = 8;  // Such a row counts as 64 others.
  const auto scale = [](const Particle& particle) { return std::abs(particle.ctf.scale); };
  const float usual = Peers(builder.set, scale).without_zeros().median();
  const bool divides = builder.options.ctf == CtfMode::divided;
  warn_of_rows(builder, fmt::format("CTF's scale ({})", builder.set.format->ctf_scale_column), usual, scale,
               [&](const Particle& row) {
                 return scale(row) > kFar * usual || (divides && scale(row) > 0 && scale(row) < usual / kFar);
               });
}

void check_bfactors(SetBuilder& builder) {
  const auto bfactor = [](const Particle& particle) { return particle.ctf.bfactor_angstrom2; };
  // ln exp(-B k² / 4) at the sampling limit.
  const auto log_gain = [&](double value, std::uint32_t group) {
    return -value / std::pow(4 * builder.set.optics[group].pixel_angstrom, 2);
  };
  const Peers peers(builder.set, bfactor);
  constexpr float kFittedRange = 50;  // Fits relative to the mean image reach -30 Å².
  if (peers.median() < -kFittedRange && log_gain(peers.median(), 0) > std::log(1.25)) {
    return builder.warning(fmt::format(
        "{}: the CTF's B factor is negative in most rows ({:.4g} A^2), so the CTF grows with the frequency: if the "
        "table has Warp's sign, negate that column",
        builder.set.table, peers.median()));
  }
  const float spread = peers.quantile(0.9) - peers.quantile(0.1);
  const float least = std::min(0.0F, peers.quantile(0.1)) - std::max(4 * kFittedRange, 2 * spread);
  warn_of_rows(builder, "CTF's B factor", peers.median(), bfactor, [&](const Particle& row) {
    return bfactor(row) < least && log_gain(bfactor(row), row.optics) > std::log(8);
  });
}

void check_defoci(SetBuilder& builder) {
  const ProjectionSet& set = builder.set;
  const float usual = Peers(set, mean_defocus).median();
  // Usual defoci are 5,000 to 30,000 Å, and few images of any set are nearer to focus than a tenth of the larger.
  const auto near_focus = static_cast<std::size_t>(std::ranges::count_if(
      set.particles, [](const Particle& row) { return mean_defocus(row) < 3000 && !has_phase_plate(row); }));
  if (5 * near_focus > 2 * set.particles.size()) {
    builder.warning(
        fmt::format("{}: the defocus is below 3000 in {} of {} rows, which looks like nanometres: it must be in "
                    "angstroms, so multiply it by 10",
                    set.table, near_focus, set.particles.size()));
  } else if (usual > 2e5F) {
    builder.warning(fmt::format(
        "{}: the usual defocus is {:.6g}, which is over 20 micrometres: it must be in angstroms", set.table, usual));
  } else {
    warn_of_rows(builder, "defocus", usual, mean_defocus, [&](const Particle& row) {
      const auto [low, high] =
          std::minmax({std::abs(row.ctf.defocus_u_angstrom), std::abs(row.ctf.defocus_v_angstrom)});
      return high > std::max(10 * usual, 1e5F) || (low < 20 && usual > 3000 && !has_phase_plate(row));
    });
  }
}

void check_ctf_angles(SetBuilder& builder) {
  const ProjectionSet& set = builder.set;
  float least_deg = std::numeric_limits<float>::max();
  float most_deg = -least_deg;
  float most_phase_rad = 0;
  for (const Particle& particle : set.particles) {
    most_phase_rad = std::max(most_phase_rad, std::abs(particle.ctf.phase_shift_rad));
    if (particle.ctf.defocus_u_angstrom == particle.ctf.defocus_v_angstrom) continue;
    least_deg = std::min(least_deg, particle.ctf.defocus_angle_deg);
    most_deg = std::max(most_deg, particle.ctf.defocus_angle_deg);
  }
  if (set.particles.size() >= kRowsOfARealSet && least_deg > -3.2F && most_deg < 6.3F && most_deg - least_deg > 2) {
    builder.warning(fmt::format(
        "{}: the defocus angle goes only from {:.3g} to {:.3g} degrees, which looks like radians: convert that column",
        set.table, least_deg, most_deg));
  }
  if (set.format->phase_shift_in_degrees && most_phase_rad > radians(0.3) && most_phase_rad < radians(3.2)) {
    builder.warning(
        fmt::format("{}: rlnPhaseShift reaches only {:.3g}, which looks like radians: it must be in degrees", set.table,
                    degrees(most_phase_rad)));
  } else if (!set.format->phase_shift_in_degrees && !set.format->phase_shift_column.empty() &&
             most_phase_rad > 4 * pi) {
    builder.warning(
        fmt::format("{}: ctf/phase_shift_rad reaches {:.3g}, which looks like degrees: it must be in radians",
                    set.table, most_phase_rad));
  }
}

void check_microscope(SetBuilder& builder) {
  const auto check = [&](double Optics::*member, double least, double most, std::string_view name,
                         std::string_view cure) {
    const auto odd = std::ranges::find_if(
        builder.set.optics, [&](const Optics& optics) { return optics.*member < least || optics.*member > most; });
    if (odd == builder.set.optics.end()) return;
    builder.warning(fmt::format("{}: the {} is {:.6g}, outside the usual {} to {}: {}", builder.set.table, name,
                                (*odd).*member, least, most, cure));
  };
  check(&Optics::pixel_angstrom, 0.2, 100, "pixel size", "it must be in angstroms, and --sampling sets it");
  check(&Optics::voltage_kv, 40, 1300, "voltage", "it must be in kV");
  check(&Optics::spherical_aberration_mm, -1, 10, "spherical aberration", "it must be in mm");
  check(&Optics::amplitude_contrast, 0, 0.6, "amplitude contrast", "it must be a positive fraction, such as 0.1");
}

/// The CTF moves frequency k by λ Δ k - Cs λ³ k³. Beyond half the box that signal is lost, and the CTF is aliased.
/// Returns the defocus at which each shell gets that far.
std::vector<double> greatest_defoci(const Optics& optics) {
  const double lambda = wavelength_angstrom(optics.voltage_kv);
  const double width_angstrom = optics.box_px * optics.pixel_angstrom;
  std::vector<double> defoci;
  for (int shell = 1; shell <= optics.box_px / 2; ++shell) {
    const double angle_rad = lambda * shell / width_angstrom;
    defoci.push_back(width_angstrom / 2 / angle_rad + optics.spherical_aberration_mm * 1e7 * angle_rad * angle_rad);
  }
  return defoci;
}

void check_aliasing(SetBuilder& builder) {
  const ProjectionSet& set = builder.set;
  std::vector<float> largest(set.optics.size());
  for (const Particle& row : set.particles) largest[row.optics] = std::max(largest[row.optics], mean_defocus(row));
  std::vector<double> limits(set.optics.size(), std::numeric_limits<double>::max());
  double start_angstrom = 0;
  for (std::size_t group = 0; group < set.optics.size(); ++group) {
    const Optics& optics = set.optics[group];
    const std::vector<double> defoci = greatest_defoci(optics);
    const auto first = std::ranges::find_if(defoci, [&](double defocus) { return largest[group] > defocus; });
    if (first == defoci.end()) continue;
    limits[group] = std::ranges::min(defoci);
    const auto shell = static_cast<double>(first - defoci.begin() + 1);
    start_angstrom = std::max(start_angstrom, optics.box_px * optics.pixel_angstrom / shell);
  }
  if (start_angstrom == 0) return;
  builder.notice(fmt::format(
      "the CTF oscillates too fast for the box in {} of {} rows, from {:.1f} A on at the largest defocus, so they "
      "lose signal there: extract the particles in a larger box",
      std::ranges::count_if(set.particles, [&](const Particle& row) { return mean_defocus(row) > limits[row.optics]; }),
      set.particles.size(), start_angstrom));
}

}  // namespace

void check_plausibility(SetBuilder& builder) {
  const ProjectionSet& set = builder.set;
  // What is refused needs no warning besides.
  if (set.particles.empty() || set.problem_count > 0) return;
  if (builder.options.use_weights) check_weights(builder);
  if (!builder.applies_ctf()) return;
  check_scales(builder);
  check_bfactors(builder);
  check_defoci(builder);
  check_ctf_angles(builder);
  check_microscope(builder);
  check_aliasing(builder);
}

}  // namespace recfourier::metadata
