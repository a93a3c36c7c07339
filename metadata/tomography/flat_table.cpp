#include "metadata/tomography/flat_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <unordered_map>

#include "metadata/tomography/tilt_limits.hpp"

namespace recfourier::metadata::tomography {
namespace {

constexpr double kBfactorPerDose = 4;

/// Particles that lie behind one another in a tilt differ only in their defocus, so that is the pick's z.
void add_depth(SetBuilder& builder, std::size_t at) {
  if (builder.set.picks.empty()) return;
  const Particle& particle = builder.set.particles[at];
  Pick& pick = builder.set.picks[at];
  const double unit_angstrom = pick.unit_angstrom > 0
                                   ? pick.unit_angstrom
                                   : builder.groups.entries()[particle.optics].value.optics.pixel_angstrom;
  if (unit_angstrom <= 0) return;
  pick.position[2] =
      static_cast<float>((particle.ctf.defocus_u_angstrom + particle.ctf.defocus_v_angstrom) / 2 / unit_angstrom);
}

}  // namespace

void limit_flat_rows(SetBuilder& builder) {
  ProjectionSet& set = builder.set;
  const TiltOptions& options = builder.options.tilts;
  if ((!options.max_tilt_deg && !options.max_dose_per_angstrom2) || set.tilts.particles == 0) return;
  builder.notice(
      "the table states no tilt angle or dose, so they are taken as acos(rlnCtfScalefactor) and -rlnCtfBfactor / 4, "
      "which holds unless M has refined these");
  std::vector<bool> is_seen(set.rows.size());
  for (std::size_t at = 0; at < set.rows.size(); ++at) {
    if (set.rows[at].row == 0) continue;
    const ParticleCtf& ctf = set.particles[at].ctf;
    const double angle_deg = degrees(std::acos(std::clamp(ctf.scale, -1.0F, 1.0F)));
    if (within_limits(options, angle_deg, ctf.bfactor_angstrom2 / kBfactorPerDose)) {
      is_seen[set.rows[at].particle_row - 1] = true;
    } else {
      set.rows[at].row = 0;
      ++set.tilts.limited_images;
    }
  }
  const std::size_t unseen = set.tilts.particles - std::ranges::count(is_seen, true);
  set.tilts.particles -= unseen;
  if (set.tilts.particles == 0) return builder.table_problem("--max_tilt or --max_dose leaves no tilt");
  if (unseen > 0) builder.notice(fmt::format("{} of the particles are in no tilt, and left out", unseen));
}

void group_flat_rows(SetBuilder& builder, std::span<const std::size_t> particle_keys) {
  std::vector<RowInfo>& rows = builder.set.rows;
  std::unordered_map<std::size_t, std::uint32_t> first_rows;
  bool disagree = false;
  for (std::size_t at = 0; at < rows.size(); ++at) {
    RowInfo& row = rows[at];
    if (row.row == 0) continue;
    row.particle_row = first_rows.try_emplace(particle_keys[at], row.row).first->second;
    const RowInfo& first = rows[row.particle_row - 1];
    disagree = disagree || row.half != first.half || row.class_number != first.class_number;
    row.half = first.half;
    row.class_number = first.class_number;
    add_depth(builder, at);
  }
  if (disagree) builder.notice("the tilts of some particles differ in their half or class, so all take their first's");
  builder.set.tilts.particles = first_rows.size();
  builder.how.has_tilts = true;
  builder.set.conventions.emplace_back("a row for each particle and tilt (Warp 1): rlnGroupName names the particle");
}

}  // namespace recfourier::metadata::tomography
