#include "metadata/tomography/checks/geometry.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

namespace recfourier::metadata::tomography {
namespace {

/// No program's angles go further, in degrees or in radians.
constexpr double kTwoTurnsDeg = 720;
constexpr double kOneTurnRad = 6.3;
/// No more than this share of the particles may be odd without casting doubt on the others.
constexpr double kFewOddRows = 0.02;

/// Returns whether the table has every column of one triple, and of any that it begins.
bool check_angle_columns(SetBuilder& builder, const Block& block) {
  bool has_any = false;
  for (const std::string_view start : {"rlnAngle", "rlnTomoSubtomogram"}) {
    std::vector<std::string> missing;
    for (const std::string_view end : {"Rot", "Tilt", "Psi"}) {
      if (std::string label = fmt::format("{}{}", start, end); !block.find(label)) missing.push_back(std::move(label));
    }
    if (missing.size() == 3) continue;
    has_any = true;
    if (missing.empty()) continue;
    builder.object(
        Check::angles,
        fmt::format("it has no {}, so the poses are incomplete: give the table of a 3-D refinement", missing.front()));
    return false;
  }
  if (has_any) return true;
  constexpr std::string_view kCause =
      "it has no angles, such as rlnAngleRot, so every particle lies as its tomogram does";
  if (builder.set.rows.size() == 1) {
    builder.notice(fmt::format("{}: {}", builder.set.table, kCause));
  } else {
    builder.object(Check::angles, fmt::format("{}: run a 3-D alignment first", kCause));
  }
  return false;
}

bool lies_outside(const Site& site, double margin_px) {
  if (!site.series->states_size) return false;
  for (std::size_t axis = 0; axis < 3; ++axis) {
    const double half_px = site.series->size_px[axis] / 2;
    if (std::abs(site.position_px[axis] - half_px) > half_px + margin_px) return true;
  }
  return false;
}

}  // namespace

void check_particle_angles(SetBuilder& builder, const Block& block, const std::vector<Site>& sites) {
  const ProjectionSet& set = builder.set;
  if (set.rows.empty() || !check_angle_columns(builder, block)) return;
  const Matrix3& first_pose = sites[set.rows.front().row - 1].pose;
  bool all_alike = true;
  double largest_deg = 0;
  std::vector<std::uint32_t> too_large;
  for (std::uint32_t id = 0; id < set.rows.size(); ++id) {
    const Site& site = sites[set.rows[id].row - 1];
    if (site.series->tilts.empty() || !site.series->problem.empty()) return;  // The row was not read to its end.
    all_alike = all_alike && site.pose == first_pose;
    largest_deg = std::max(largest_deg, site.largest_angle_deg);
    if (site.largest_angle_deg > kTwoTurnsDeg) too_large.push_back(id);
  }
  if (!too_large.empty()) {
    builder.object(Check::angles,
                   fmt::format("the angles go beyond {} in {}, up to {:g}, as when degrees are taken for radians and "
                               "converted again: divide those rows' angles by 57.29578",
                               kTwoTurnsDeg, set.list_rows(too_large), largest_deg));
  } else if (set.rows.size() > 1 && all_alike) {
    builder.object(Check::angles, fmt::format("it has no poses: {}. Run a 3-D alignment first",
                                              largest_deg == 0 ? "every angle is 0" : "all rows have the same angles"));
  } else if (set.rows.size() > 1 && largest_deg < kOneTurnRad) {
    builder.object(Check::angles, "no angle is above 6.3, which looks like radians: they must be in degrees");
  }
}

void check_tilts(SetBuilder& builder, const Series& series, int map_box) {
  const Vector3& first_beam = series.tilts.front().matrix[2];
  double span_deg = 0;
  double shear = 0;
  for (const Tilt& tilt : series.tilts) {
    const Vector3& beam = tilt.matrix[2];
    const double cosine = dot(beam, first_beam) / std::sqrt(dot(beam, beam) * dot(first_beam, first_beam));
    span_deg = std::max(span_deg, degrees(std::acos(std::clamp(cosine, -1.0, 1.0))));
    shear += shear_of(tilt.matrix) / static_cast<double>(series.tilts.size());
  }
  if (series.largest_angle_deg > kTwoTurnsDeg) {
    builder.object(Check::angles,
                   fmt::format("{}: its tilts' angles reach {:g}, as when degrees are taken for radians and converted "
                               "again: divide them by 57.29578",
                               series.place, series.largest_angle_deg));
  } else if (series.tilts.size() > 3 && span_deg < kOneTurnRad / 2) {
    builder.object(Check::angles,
                   fmt::format("{}: its {} tilts span only {:.2g} degrees, so their angles are missing or in radians: "
                               "give the table of the aligned tilt series, in degrees",
                               series.place, series.tilts.size(), span_deg));
  }
  if (shear <= 0.01) return;
  // One axis is longer by half the shear, and the other shorter.
  if (const double blur_px = shear / 2 * map_box / 2; blur_px > 0.5) {
    builder.object(Check::angles,
                   fmt::format("{}: its matrices shear the images by {:.1f}%, which is not undone within the particles "
                               "and moves the map's edge by {:.1f} voxels: align the series without distortions, or "
                               "use a larger --bin and a smaller box",
                               series.place, 100 * shear, blur_px));
  } else {
    builder.notice(
        "some tilts' matrices shear the image by over 1%, which moves the particles but is not undone in them");
  }
}

void check_positions(SetBuilder& builder, const std::vector<Site>& sites, std::span<const std::uint32_t> unseen) {
  const ProjectionSet& set = builder.set;
  std::vector<std::uint32_t> outside;
  bool some_are_used = false;
  for (std::uint32_t id = 0; id < set.rows.size(); ++id) {
    const Site& site = sites[set.rows[id].row - 1];
    const Optics& optics = set.optics[set.particles[id].optics];
    // A refinement and --recenter may each move a particle at the edge by half its box.
    if (!lies_outside(site, optics.box_px * optics.pixel_angstrom / site.series->optics.pixel_angstrom)) continue;
    outside.push_back(id);
    some_are_used = some_are_used || !std::ranges::binary_search(unseen, id);
  }
  const double few = std::max(1.0, kFewOddRows * static_cast<double>(set.rows.size()));
  if (!some_are_used && static_cast<double>(outside.size()) <= few) return;
  const Site& first = sites[set.rows[outside.front()].row - 1];
  const auto [x, y, z] = first.position_px;
  const auto [width, height, depth] = first.series->size_px;
  builder.object(
      Check::pixel_size,
      fmt::format("the particles of {} lie outside their tomogram, the first at {:.0f}, {:.0f}, {:.0f} of the "
                  "{:g} x {:g} x {:g} pixels of {}: check the coordinates' unit and origin, and rlnTomoSizeX, "
                  "Y and Z, or remove those rows",
                  set.list_rows(outside), x, y, z, width, height, depth, quote(first.series->name)));
}

}  // namespace recfourier::metadata::tomography
