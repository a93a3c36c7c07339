#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "metadata/checks/phase_errors.hpp"
#include "metadata/reading/set_builder.hpp"

namespace recfourier::metadata {
namespace {

/// What holds for the rows taken together.
struct Survey {
  bool weighted = false;
  bool some_weight = false;
  bool some_ctf_scale = false;
  bool some_bfactor = false;
  bool some_defocus = false;
  bool some_phase_shift = false;
  float most_astigmatism_angstrom = 0;

  void add(const Particle& particle) {
    const ParticleCtf& ctf = particle.ctf;
    weighted = weighted || particle.weight != 1;
    some_weight = some_weight || particle.weight > 0;
    some_ctf_scale = some_ctf_scale || ctf.scale != 0;
    some_bfactor = some_bfactor || ctf.bfactor_angstrom2 != 0;
    some_defocus = some_defocus || ctf.defocus_u_angstrom != 0;
    some_phase_shift = some_phase_shift || ctf.phase_shift_rad != 0;
    most_astigmatism_angstrom =
        std::max(most_astigmatism_angstrom, std::abs(ctf.defocus_u_angstrom - ctf.defocus_v_angstrom));
  }
};

void check_weights(SetBuilder& builder, const Survey& survey) {
  if (builder.options.use_weights) {
    if (!builder.set.has_weights) builder.notice("the table has no weights, so --weight has no effect");
    if (!survey.some_weight) builder.table_problem("every weight is 0");
  } else if (survey.weighted) {
    builder.notice("the table has weights, which are not applied: --weight applies them");
    for (Particle& particle : builder.set.particles) particle.weight = 1;
  }
}

/// A 0 in their place will do only if the usual values would hardly change the CTF.
void check_missing_columns(SetBuilder& builder, const Survey& survey) {
  constexpr double kUsualCsMm = 2.7;
  const Optics& optics = builder.set.optics.at(0);
  const auto check = [&](std::string_view column, double phase_error_rad) {
    if (column.empty()) return;
    if (phase_error_rad < kHarmlessPhaseRad || builder.options.ctf == CtfMode::divided) {
      return builder.notice(fmt::format("the table has no {}, so 0 is used", column));
    }
    builder.object(Check::ctf, fmt::format("it has no {}, on which the CTF depends: add that column", column));
  };
  if (optics.voltage_kv <= 0) return;  // It is refused already.
  check(builder.missing_cs_column, aberration_phase_rad(optics, kUsualCsMm));
  check(builder.missing_defocus_angle_column, defocus_phase_rad(optics, survey.most_astigmatism_angstrom));
}

void check_ctfs(SetBuilder& builder, const Survey& survey) {
  if (!builder.set.has_ctf || !builder.applies_ctf()) return;
  if (builder.options.ctf == CtfMode::divided && !builder.set.format->has_xmipp_ctf) {
    builder.notice(
        fmt::format("--useCTF divides by the CTF as Xmipp does, which amplifies the noise near its zeros: "
                    "a {} table gives a better map without that option",
                    builder.set.format->name));
  }
  if (!survey.some_defocus && !survey.some_phase_shift) {
    if (builder.set.problem_count > 0) return;
    builder.table_problem(fmt::format("{} needs CTF values, and the defocus is 0 in every row", builder.ctf_option()));
  }
  check_missing_columns(builder, survey);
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
    Particle used = set.particles[i];
    if (!builder.options.use_weights) used.weight = 1;
    const std::string problem = unusable_value(used, set.optics[used.optics]);
    if (!problem.empty()) builder.row_problem(set.rows[i], problem);
  }
  check_weights(builder, survey);
  check_ctfs(builder, survey);
  check_halves(builder);
  check_classes(builder);
}

}  // namespace recfourier::metadata
