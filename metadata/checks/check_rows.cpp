#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "metadata/reading/set_builder.hpp"

namespace recfourier::metadata {
namespace {

bool is_placeholder(float value) { return std::abs(value) == 999 || std::abs(value) >= 9999; }

std::string bad_value(const SetBuilder& builder, const Particle& particle) {
  const EulerAngles& angles = particle.angles;
  if (is_placeholder(angles.rot_deg) || is_placeholder(angles.tilt_deg) || is_placeholder(angles.psi_deg)) {
    return fmt::format("the angles {}, {}, {} hold a placeholder, so the particle has no pose", angles.rot_deg,
                       angles.tilt_deg, angles.psi_deg);
  }
  const int box = builder.set.optics[particle.optics].box_px;
  if (box > 0 && std::max(std::abs(particle.shift_x_px), std::abs(particle.shift_y_px)) > static_cast<float>(box)) {
    return fmt::format("the shift of {}, {} pixels is larger than the box of {}", particle.shift_x_px,
                       particle.shift_y_px, box);
  }
  if (particle.scale < 0.1F || particle.scale > 10) {
    return fmt::format("the scale is {}, and must be from 0.1 to 10", particle.scale);
  }
  if (builder.options.use_weights && particle.weight < 0)
    return fmt::format("the weight {} is negative", particle.weight);
  for (const float defocus : {particle.ctf.defocus_u_angstrom, particle.ctf.defocus_v_angstrom}) {
    if (defocus == -999 || std::abs(defocus) > 1e7F) return fmt::format("the defocus {} is a placeholder", defocus);
  }
  if (!std::isfinite(particle.ctf.scale)) return "the CTF's scale factor is too large";
  return {};
}

/// What holds for the rows taken together.
struct Survey {
  bool tilted = false;
  bool turned_in_plane = false;
  bool beyond_radians = false;
  bool weighted = false;
  bool some_weight = false;
  bool some_ctf_scale = false;
  bool some_bfactor = false;
  bool some_underfocus = false;
  float largest_defocus = 0;

  void add(const Particle& particle) {
    const EulerAngles& angles = particle.angles;
    tilted = tilted || angles.rot_deg != 0 || (angles.tilt_deg != 0 && angles.tilt_deg != 180);
    turned_in_plane = turned_in_plane || angles.psi_deg != 0;
    beyond_radians = beyond_radians || std::abs(angles.rot_deg) > 6.3F || std::abs(angles.tilt_deg) > 6.3F ||
                     std::abs(angles.psi_deg) > 6.3F;
    weighted = weighted || particle.weight != 1;
    some_weight = some_weight || particle.weight > 0;
    some_ctf_scale = some_ctf_scale || particle.ctf.scale != 0;
    some_bfactor = some_bfactor || particle.ctf.bfactor_angstrom2 != 0;
    some_underfocus = some_underfocus || particle.ctf.defocus_u_angstrom > 0;
    largest_defocus = std::max(largest_defocus, std::abs(particle.ctf.defocus_u_angstrom));
  }
};

void check_poses(SetBuilder& builder, const Survey& survey) {
  if (builder.set.particles.size() < 2 || builder.set.problem_count > 0) return;
  if (!survey.tilted && builder.set.particles.size() >= kRowsOfARealSet) {
    const char* sign =
        survey.turned_in_plane ? "only psi varies, as after a 2-D classification" : "no row is tilted or turned";
    builder.table_problem(fmt::format("it has no poses: {}. Run a 3-D alignment first", sign));
  } else if (!survey.tilted) {
    builder.notice("no row is tilted, as before a 3-D alignment, so the images all show one view");
  } else if (!survey.beyond_radians && builder.set.particles.size() >= kRowsOfARealSet) {
    builder.warning(builder.set.table + ": no angle is above 6.3, which looks like radians: they must be in degrees");
  } else if (!survey.beyond_radians) {
    builder.notice("no angle is above 6.3: they are read as degrees, but may be radians");
  }
}

void check_weights(SetBuilder& builder, const Survey& survey) {
  if (builder.options.use_weights) {
    if (!builder.set.has_weights) builder.notice("the table has no weights, so --weight has no effect");
    if (!survey.some_weight) builder.table_problem("every weight is 0");
  } else if (survey.weighted) {
    builder.notice("the table has weights, which are not applied: --weight applies them");
    for (Particle& particle : builder.set.particles) particle.weight = 1;
  }
}

void check_ctfs(SetBuilder& builder, const Survey& survey) {
  if (!builder.set.has_ctf) return;
  if (!builder.applies_ctf()) {
    if (!builder.has_unapplied_defocus) return;
    return builder.warning(
        "the table has CTF values, which are not applied: give --ctf, unless the images are already corrected");
  }
  if (builder.options.ctf == CtfMode::divided && !builder.set.format->has_xmipp_ctf) {
    builder.warning(
        fmt::format("--useCTF divides by the CTF as Xmipp does, which amplifies the noise near its zeros: "
                    "for a {} table, give --ctf instead",
                    builder.set.format->name));
  }
  if (survey.largest_defocus == 0) {
    if (builder.set.problem_count > 0) return;
    builder.table_problem(fmt::format("{} needs CTF values, and the defocus is 0 in every row", builder.ctf_option()));
  } else if (survey.largest_defocus < 20) {
    builder.table_problem(fmt::format(
        "the largest defocus is {}, which looks like micrometres and must be in angstroms", survey.largest_defocus));
  } else if (!survey.some_underfocus) {
    builder.warning("every defocus is negative, which is taken as overfocus: underfocus must be positive");
  }
  if (!survey.some_ctf_scale) {
    builder.notice("the CTF's scale factor is 0 in every row, so it is taken as unset, and 1 is used");
    for (Particle& particle : builder.set.particles) particle.ctf.scale = 1;
  }
  if (survey.some_bfactor && builder.options.ctf == CtfMode::divided) {
    builder.notice("the table has CTF B factors, which only --ctf applies");
    for (Particle& particle : builder.set.particles) particle.ctf.bfactor_angstrom2 = 0;
  }
}

void check_halves(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const auto in_a_half = [](const RowInfo& row) { return row.half == 1 || row.half == 2; };
  set.has_halves = std::ranges::all_of(set.rows, in_a_half);
  if (set.format->fills_unused_split &&
      std::ranges::all_of(set.rows, [](const RowInfo& row) { return row.half == 1; })) {
    set.has_halves = false;
  } else if (builder.options.need_halves && !set.has_halves &&
             std::ranges::any_of(set.rows, [](const RowInfo& row) { return row.half != 0; })) {
    for (const RowInfo& row : set.rows) {
      if (!in_a_half(row)) builder.row_problem(row, "its half is neither the first nor the second");
    }
  }
  if (set.has_halves) return;
  for (RowInfo& row : set.rows) row.half = 0;
}

void check_classes(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const auto [lowest, highest] = std::ranges::minmax(set.rows, {}, &RowInfo::class_number);
  set.has_classes = highest.class_number > 0;
  if (!builder.options.need_classes) {
    if (lowest.class_number != highest.class_number) {
      builder.notice("the particles belong to several classes, which are all combined; --class selects one");
    }
  } else if (!set.has_classes) {
    builder.table_problem(
        "--class needs a class column with numbers from 1: rlnClassNumber, ref3d, ref or alignments3D/class");
  } else if (lowest.class_number == 0) {
    builder.notice(fmt::format("{} rows have no class number from 1, so they belong to no class and are left out",
                               std::ranges::count(set.rows, 0U, &RowInfo::class_number)));
  }
}

}  // namespace

void check_rows(SetBuilder& builder) {
  const ProjectionSet& set = builder.set;
  if (set.particles.empty()) return;
  Survey survey;
  for (std::size_t i = 0; i < set.particles.size(); ++i) {
    survey.add(set.particles[i]);
    const std::string problem = bad_value(builder, set.particles[i]);
    if (!problem.empty()) builder.row_problem(set.rows[i], problem);
  }
  check_poses(builder, survey);
  check_weights(builder, survey);
  check_ctfs(builder, survey);
  check_halves(builder);
  check_classes(builder);
}

}  // namespace recfourier::metadata
