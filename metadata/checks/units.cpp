// What cannot be right is an objection. What sound data can have, however seldom, is only a suspicion.

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>
#include <numbers>

#include "metadata/checks/peers.hpp"
#include "metadata/checks/phase_errors.hpp"
#include "recfourier/metadata/value_checks.hpp"

namespace recfourier::metadata {
namespace {

using std::numbers::pi;

bool is_placeholder(float value) { return std::abs(value) == 999 || std::abs(value) >= 9999; }

void check_poses(const Rows& rows, Verdicts& verdicts) {
  if (rows.particles.size() < 2) return;
  const auto any = [&](const auto& holds) { return std::ranges::any_of(rows.particles, holds, &Particle::angles); };
  const bool tilted =
      any([](const EulerAngles& a) { return a.rot_deg != 0 || (a.tilt_deg != 0 && a.tilt_deg != 180); });
  const bool beyond_radians = any([](const EulerAngles& a) {
    return std::max({std::abs(a.rot_deg), std::abs(a.tilt_deg), std::abs(a.psi_deg)}) > 6.3F;
  });
  const bool is_real_set = rows.particles.size() >= kRowsOfARealSet;
  if (!tilted && is_real_set) {
    const char* sign = any([](const EulerAngles& a) { return a.psi_deg != 0; })
                           ? "only psi varies, as after a 2-D classification"
                           : "no row is tilted or turned";
    verdicts.objections.push_back({Check::angles, fmt::format("it has no poses: {}. Run a 3-D alignment first", sign)});
  } else if (!tilted) {
    verdicts.notices.emplace_back("no row is tilted, as before a 3-D alignment, so the images all show one view");
  } else if (!beyond_radians) {
    verdicts.suspicions.push_back(
        {Reading::angles_in_radians,
         {Check::angles, "no angle is above 6.3, which looks like radians: they must be in degrees"},
         is_real_set});
  }
}

void check_defoci(const Rows& rows, Verdicts& verdicts) {
  const auto count = [&](const auto& holds) {
    return static_cast<std::size_t>(std::ranges::count_if(rows.particles, holds));
  };
  const float largest = mean_defocus(std::ranges::max(rows.particles, {}, mean_defocus));
  const float usual = Peers(rows.particles, mean_defocus).median();
  // Usual defoci are 5,000 to 30,000 Å, and a few sets are taken at 1,500 to 5,000.
  const std::size_t near_focus =
      count([](const Particle& row) { return mean_defocus(row) < 3000 && !has_phase_plate(row); });
  if (largest < 20 && (largest > 0 || near_focus > 0)) {
    verdicts.objections.push_back(
        {Check::ctf,
         fmt::format("the largest defocus is {:.6g}, which looks like micrometres and must be in angstroms", largest)});
  } else if (usual > 2e5F) {
    verdicts.objections.push_back(
        {Check::ctf,
         fmt::format("the usual defocus is {:.6g}, which is over 20 micrometres: it must be in angstroms", usual)});
  } else if (5 * near_focus > 2 * rows.particles.size()) {
    verdicts.suspicions.push_back(
        {Reading::defocus_in_nanometres,
         {Check::ctf,
          fmt::format("the defocus is below 3000 in {} of {} rows, which looks like nanometres: it must be in "
                      "angstroms, so multiply it by 10",
                      near_focus, rows.particles.size())},
         usual < 1000});
  }
  if (largest >= 20 && count([](const Particle& row) { return row.ctf.defocus_u_angstrom > 0; }) == 0) {
    verdicts.suspicions.push_back(
        {Reading::defocus_negated,
         {Check::ctf, "every defocus is negative, which means overfocus: underfocus must be positive"},
         true});
  }
}

void check_bfactors(const Rows& rows, Verdicts& verdicts) {
  const float usual = Peers(rows.particles, bfactor).median();
  if (usual >= -kFittedBfactorRange || log_gain(usual, rows.optics[0]) <= std::log(1.25)) return;
  verdicts.objections.push_back(
      {Check::ctf,
       fmt::format(
           "the CTF's B factor is negative in most rows ({:.4g} A^2), so the CTF grows with the frequency: if the "
           "table has Warp's sign, negate that column",
           usual)});
}

void check_defocus_angles(const Rows& rows, Verdicts& verdicts) {
  float least_deg = std::numeric_limits<float>::max();
  float most_deg = -least_deg;
  const auto astigmatism = [](const Particle& row) {
    return std::abs(row.ctf.defocus_u_angstrom - row.ctf.defocus_v_angstrom);
  };
  for (const Particle& particle : rows.particles) {
    if (astigmatism(particle) == 0) continue;
    least_deg = std::min(least_deg, particle.ctf.defocus_angle_deg);
    most_deg = std::max(most_deg, particle.ctf.defocus_angle_deg);
  }
  if (rows.particles.size() < kRowsOfARealSet || least_deg < -3.2F || most_deg > 6.3F || most_deg < least_deg + 2)
    return;
  if (defocus_phase_rad(rows.optics[0], Peers(rows.particles, astigmatism).quantile(0.9)) < kHarmlessPhaseRad) return;
  // Radians fill a half turn or a whole one, and end where it does.
  const auto is_edge = [](double angle) { return std::abs(std::remainder(angle, pi / 2)) < 0.25; };
  verdicts.suspicions.push_back(
      {Reading::defocus_angle_in_radians,
       {Check::ctf,
        fmt::format(
            "the defocus angle goes only from {:.3g} to {:.3g} degrees, which looks like radians: convert that column",
            least_deg, most_deg)},
       is_edge(least_deg) && is_edge(most_deg)});
}

void check_phase_shifts(const Rows& rows, Verdicts& verdicts) {
  const std::string_view column = rows.format->phase_shift_column;
  if (column.empty()) return;
  const auto shift = [](const Particle& row) { return row.ctf.phase_shift_rad; };
  const float least_rad = shift(std::ranges::min(rows.particles, {}, shift));
  const float most_rad = shift(std::ranges::max(rows.particles, {}, shift));
  if (!rows.format->phase_shift_in_degrees) {
    if (std::max(most_rad, -least_rad) <= 4 * pi) return;
    verdicts.objections.push_back(
        {Check::ctf, fmt::format("{} reaches {:.3g}, which looks like degrees: it must be in radians", column,
                                 std::max(most_rad, -least_rad))});
  } else if (least_rad >= 0 && most_rad < radians(3.2) && Peers(rows.particles, shift).median() > radians(0.3)) {
    // Shifts that were refined about 0 have both signs.
    verdicts.suspicions.push_back(
        {Reading::phase_shift_in_radians,
         {Check::ctf, fmt::format("{} reaches only {:.3g}, which looks like radians: it must be in degrees", column,
                                  degrees(most_rad))},
         false});
  }
}

void check_microscope(const Rows& rows, Verdicts& verdicts) {
  const auto check = [&](Check kind, double Optics::*member, double least, double most, std::string_view name,
                         std::string_view cure) {
    const auto odd = std::ranges::find_if(
        rows.optics, [&](const Optics& optics) { return optics.*member < least || optics.*member > most; });
    if (odd == rows.optics.end()) return;
    verdicts.objections.push_back({kind, fmt::format("the {} is {:.6g}, outside the usual {} to {}: {}", name,
                                                     (*odd).*member, least, most, cure)});
  };
  check(Check::pixel_size, &Optics::pixel_angstrom, 0.2, 100, "pixel size",
        "it must be in angstroms, and --sampling sets it");
  check(Check::ctf, &Optics::voltage_kv, 40, 1300, "voltage", "it must be in kV");
  check(Check::ctf, &Optics::spherical_aberration_mm, -1, 10, "spherical aberration", "it must be in mm");
  check(Check::ctf, &Optics::amplitude_contrast, 0, 1, "amplitude contrast",
        "it must be a positive fraction, such as 0.1");
  // Negative stain can have that much.
  const double contrast = std::ranges::max_element(rows.optics, {}, &Optics::amplitude_contrast)->amplitude_contrast;
  if (contrast <= 0.6) return;
  verdicts.suspicions.push_back(
      {Reading::amplitude_contrast_tenfold,
       {Check::ctf,
        fmt::format("the amplitude contrast is {:.6g}, which is ten times that of particles in ice: check it",
                    contrast)},
       false});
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

void check_aliasing(const Rows& rows, Verdicts& verdicts) {
  std::vector<float> largest(rows.optics.size());
  for (const Particle& row : rows.particles) largest[row.optics] = std::max(largest[row.optics], mean_defocus(row));
  std::vector<double> limits(rows.optics.size(), std::numeric_limits<double>::max());
  double start_angstrom = 0;
  for (std::size_t group = 0; group < rows.optics.size(); ++group) {
    const Optics& optics = rows.optics[group];
    const std::vector<double> defoci = greatest_defoci(optics);
    const auto first = std::ranges::find_if(defoci, [&](double defocus) { return largest[group] > defocus; });
    if (first == defoci.end()) continue;
    limits[group] = std::ranges::min(defoci);
    const auto shell = static_cast<double>(first - defoci.begin() + 1);
    start_angstrom = std::max(start_angstrom, optics.box_px * optics.pixel_angstrom / shell);
  }
  if (start_angstrom == 0) return;
  verdicts.notices.push_back(fmt::format(
      "the CTF oscillates too fast for the box in {} of {} rows, from {:.1f} A on at the largest defocus, so they "
      "lose signal there: extract the particles in a larger box",
      std::ranges::count_if(rows.particles,
                            [&](const Particle& row) { return mean_defocus(row) > limits[row.optics]; }),
      rows.particles.size(), start_angstrom));
}

}  // namespace

std::string unusable_value(const Particle& particle, const Optics& optics) {
  const EulerAngles& angles = particle.angles;
  if (is_placeholder(angles.rot_deg) || is_placeholder(angles.tilt_deg) || is_placeholder(angles.psi_deg)) {
    return fmt::format("the angles {}, {}, {} hold a placeholder, so the particle has no pose", angles.rot_deg,
                       angles.tilt_deg, angles.psi_deg);
  }
  const int box = optics.box_px;
  if (box > 0 && std::max(std::abs(particle.shift_x_px), std::abs(particle.shift_y_px)) > static_cast<float>(box)) {
    return fmt::format("the shift of {}, {} pixels is larger than the box of {}", particle.shift_x_px,
                       particle.shift_y_px, box);
  }
  if (particle.scale < 0.1F || particle.scale > 10) {
    return fmt::format("the scale is {}, and must be from 0.1 to 10", particle.scale);
  }
  if (particle.weight < 0) return fmt::format("the weight {} is negative", particle.weight);
  for (const float defocus : {particle.ctf.defocus_u_angstrom, particle.ctf.defocus_v_angstrom}) {
    if (defocus == -999 || std::abs(defocus) > 1e7F) return fmt::format("the defocus {} is a placeholder", defocus);
  }
  if (!std::isfinite(particle.ctf.scale)) return "the CTF's scale factor is too large";
  return {};
}

Verdicts check_values(const Rows& rows) {
  Verdicts verdicts;
  if (rows.particles.empty()) return verdicts;
  check_poses(rows, verdicts);
  if (rows.ctf == CtfMode::none) return verdicts;
  for (const auto check : {check_defoci, check_bfactors, check_defocus_angles, check_phase_shifts, check_microscope}) {
    check(rows, verdicts);
  }
  if (verdicts.objections.empty()) check_aliasing(rows, verdicts);
  return verdicts;
}

}  // namespace recfourier::metadata
