#include "plugin/subtract/new_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <charconv>
#include <cmath>
#include <functional>
#include <set>
#include <utility>

namespace recfourier {
namespace {

using metadata::ProjectionSet;
using metadata::TableChanges;
using metadata::TableCopy;
using metadata::TableRow;

constexpr const char* kFirstName = "rlnImageOriginalName";
constexpr const char* kFirstBox = "rfOriginalImageSize";
constexpr const char* kScale = "rfSubtractedScale";
constexpr const char* kDefocusChange = "rfDefocusChange";
// {} stands for X, Y or Z.
constexpr const char* kImageMove = "rfImageMove{}Angst";
constexpr const char* kCentre = "rfCentre{}Angst";
constexpr const char* kOrigin = "rlnOrigin{}Angst";

std::string label_of(std::string_view pattern, int axis) { return fmt::format(fmt::runtime(pattern), "XYZ"[axis]); }

/// 0 if there is no such column.
double number_in(const TableRow& row, std::string_view label) {
  std::string_view cell = row.cell(label);
  if (cell.starts_with('+')) cell.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(cell.begin(), cell.end(), value);
  if (cell.empty() || (error == std::errc{} && end == cell.end() && std::isfinite(value))) return value;
  throw Error(Subject::table,
              fmt::format("{} is '{}' in the row of {}, which is not a number", label, cell, row.cell("rlnImageName")));
}

Vector3 vector_in(const TableRow& row, std::string_view pattern) {
  return {number_in(row, label_of(pattern, 0)), number_in(row, label_of(pattern, 1)),
          number_in(row, label_of(pattern, 2))};
}

Matrix3 rotation_in(const TableRow& row, const std::string& stem) {
  const auto angle = [&](const char* name) { return static_cast<float>(number_in(row, stem + name)); };
  return euler_matrix({angle("Rot"), angle("Tilt"), angle("Psi")});
}

Vector3 minus(const Vector3& a, const Vector3& b) { return {a[0] - b[0], a[1] - b[1], a[2] - b[2]}; }

/// What re-centring does to a row. Moves add, and the opposite one undoes a move under any pose.
struct Move {
  Vector3 image_angstrom{};   ///< n, along the axes of the row's origin.
  Vector3 centre_angstrom{};  ///< r, along the map's.
  double defocus_angstrom = 0;
};
using MoveOfRow = std::function<Move(const TableRow&)>;

/// A column that gets `change` added to its cells.
void add_to(TableChanges& changes, const std::string& label, std::function<double(const TableRow&)> change) {
  changes.columns.push_back({label, [label, change = std::move(change)](const TableRow& row) {
                               return fmt::format("{:.6f}", number_in(row, label) + change(row));
                             }});
}

/// The columns of a row that say where its particle is. The arguments must outlive the changes.
class PoseColumns {
 public:
  PoseColumns(const TableCopy& table, const ProjectionSet& set, std::span<const Particle* const> by_id, MoveOfRow move)
      : table_(table), set_(set), by_id_(by_id), move_(std::move(move)) {}

  void add(TableChanges& changes) const {
    if (set_.tilts.series > 0) return add_for_project(changes);
    const auto has = [&](const char* pattern) {
      return table_.has_column(label_of(pattern, 0)) || table_.has_column(label_of(pattern, 1));
    };
    // A table without origins gets those of its version of RELION.
    const char* usual = has("rlnOrigin{}") || !table_.has_column("rlnOpticsGroup") ? "rlnOrigin{}" : kOrigin;
    for (const char* pattern : {kOrigin, "rlnOrigin{}", "rlnOrigin{}PriorAngst", "rlnOrigin{}Prior"}) {
      if (!has(pattern) && (has(kOrigin) || std::string_view(pattern) != usual)) continue;
      for (const int axis : {0, 1}) {
        const bool in_angstrom = std::string_view(pattern).ends_with("Angst");
        add_to(changes, label_of(pattern, axis), [this, axis, in_angstrom](const TableRow& row) {
          return origin_change_angstrom(row)[axis] / (in_angstrom ? 1 : optics_of(row).pixel_angstrom);
        });
      }
    }
    for (const char* label : {"rlnDefocusU", "rlnDefocusV"}) {
      if (!table_.has_column(label)) continue;
      add_to(changes, label, [this](const TableRow& row) { return move_(row).defocus_angstrom; });
    }
  }

 private:
  const Optics& optics_of(const TableRow& row) const { return set_.optics[by_id_[row.id]->optics]; }

  /// -(A r) - n
  Vector3 origin_change_angstrom(const TableRow& row) const {
    const Move move = move_(row);
    Vector3 seen_angstrom{};
    if (set_.tilts.series > 0) {
      seen_angstrom = multiply(rotation_in(row, "rlnAngle"), move.centre_angstrom);
    } else {
      const auto [x, y] = seen_at_px(move.centre_angstrom, optics_of(row), *by_id_[row.id]);
      seen_angstrom = {x * optics_of(row).pixel_angstrom, y * optics_of(row).pixel_angstrom, 0};
    }
    return minus(minus({}, seen_angstrom), move.image_angstrom);
  }

  /// A stack shows its row's coordinate in its middle, and the defocus follows from that.
  void add_for_project(TableChanges& changes) const {
    const bool is_centred = table_.has_column("rlnCenteredCoordinateXAngst");
    for (const int axis : {0, 1, 2}) {
      add_to(changes, label_of(kOrigin, axis),
             [this, axis](const TableRow& row) { return origin_change_angstrom(row)[axis]; });
      add_to(changes, label_of(is_centred ? "rlnCenteredCoordinate{}Angst" : "rlnCoordinate{}", axis),
             [this, axis, is_centred](const TableRow& row) {
               const Vector3 moved_angstrom =
                   multiply(rotation_in(row, "rlnTomoSubtomogram"), move_(row).image_angstrom);
               return -moved_angstrom[axis] / (is_centred ? 1 : coordinate_unit_angstrom(row));
             });
    }
  }

  /// The pixel of the tilt images, or in Warp's tables that of the stacks: whichever gives the particle's place.
  double coordinate_unit_angstrom(const TableRow& row) const {
    const metadata::Pick& pick = set_.picks.at(set_.rows[row.id].particle_row - 1);
    const Vector3 coordinate = vector_in(row, "rlnCoordinate{}");
    const Vector3 origin_angstrom = multiply(rotation_in(row, "rlnTomoSubtomogram"), vector_in(row, kOrigin));
    return std::ranges::min({double{pick.unit_angstrom}, optics_of(row).pixel_angstrom}, {}, [&](double unit) {
      double miss = 0;
      for (const int axis : {0, 1, 2}) {
        miss += std::abs(coordinate[axis] * unit - origin_angstrom[axis] - pick.position[axis] * pick.unit_angstrom);
      }
      return miss;
    });
  }

  const TableCopy& table_;
  const ProjectionSet& set_;
  std::span<const Particle* const> by_id_;
  MoveOfRow move_;
};

struct Rows {
  Rows(const ProjectionSet& set, std::span<const Particle> particles) : by_id(set.rows.size()) {
    for (const Particle& particle : particles) {
      by_id[particle.id] = &particle;
      ids.push_back(particle.id);
    }
  }

  std::vector<const Particle*> by_id;
  std::vector<std::uint32_t> ids;
};

void set_box(TableChanges& changes, const TableCopy& table, const std::function<std::string(const TableRow&)>& box) {
  changes.optics.push_back({"rlnImageSize", box});
  if (table.has_column("rlnImageSize")) changes.columns.push_back({"rlnImageSize", box});
}

/// After an earlier subtraction the columns hold the total since the first images.
void record_move(TableChanges& changes, const MoveOfRow& move, bool is_project) {
  for (int axis = 0; axis < (is_project ? 3 : 2); ++axis) {
    add_to(changes, label_of(kImageMove, axis), [=](const TableRow& row) { return move(row).image_angstrom[axis]; });
  }
  for (const int axis : {0, 1, 2}) {
    add_to(changes, label_of(kCentre, axis), [=](const TableRow& row) { return move(row).centre_angstrom[axis]; });
  }
  if (!is_project) add_to(changes, kDefocusChange, [=](const TableRow& row) { return move(row).defocus_angstrom; });
}

}  // namespace

bool is_subtracted(const TableCopy& table) { return table.has_column(kFirstName) && table.has_column(kFirstBox); }

std::vector<std::string> first_stacks(const TableCopy& table, const ProjectionSet& set,
                                      std::span<const Particle> particles) {
  if (!table.has_column(kFirstName)) return {};
  std::set<std::string> paths;
  table.visit(Rows(set, particles).ids, [&](const TableRow& row) {
    const std::string_view name = row.cell(kFirstName);
    paths.emplace(name.substr(name.find('@') + 1));
  });
  return {paths.begin(), paths.end()};
}

void write_subtracted_table(io::StagedFile& file, const TableCopy& table, std::span<const Particle> particles,
                            std::span<const float> scales, const Geometry& geometry, const StackFiles& stacks) {
  const ProjectionSet& set = geometry.set();
  const bool is_project = set.tilts.series > 0;
  const Rows rows(set, particles);
  const auto particle_of = [&](const TableRow& row) -> const Particle& { return *rows.by_id[row.id]; };
  TableChanges changes;
  const auto add = [&](const char* label, auto cell) { changes.columns.push_back({label, cell}); };
  add("rlnImageName", [&](const TableRow& row) {
    const io::ImageRef place = stacks.place_of(row.id);
    const std::string& path = stacks.stacks()[place.stack].path;
    return is_project ? path : fmt::format("{:06}@{}", place.image + 1, path);
  });
  // A split that was made here goes by the stacks' names, so the new table has to state it.
  add("rlnRandomSubset", [&](const TableRow& row) { return std::to_string(particle_of(row).sum % 2 + 1); });
  if (!is_subtracted(table)) {
    add(kFirstName, [](const TableRow& row) { return std::string(row.cell("rlnImageName")); });
    add(kFirstBox, [&](const TableRow& row) { return std::to_string(set.optics[particle_of(row).optics].box_px); });
  }
  add(kScale, [&](const TableRow& row) { return fmt::format("{:.4f}", scales[row.id]); });
  if (geometry.crops()) {
    set_box(changes, table,
            [&](const TableRow& row) { return std::to_string(geometry.new_box_px(particle_of(row).optics)); });
  }

  const MoveOfRow move = [&](const TableRow& row) -> Move {
    const Vector3 centre = geometry.recentring().value_or(metadata::Recentring{}).point_angstrom;
    if (is_project) return {minus(vector_in(row, kOrigin), multiply(rotation_in(row, "rlnAngle"), centre)), centre};
    const Particle& particle = particle_of(row);
    const double pixel_angstrom = set.optics[particle.optics].pixel_angstrom;
    const auto [x, y] = geometry.move_px(particle);
    return {{x * pixel_angstrom, y * pixel_angstrom, 0}, centre, geometry.defocus_change_angstrom(particle)};
  };
  const PoseColumns poses(table, set, rows.by_id, move);
  if (geometry.recentring()) {
    poses.add(changes);
    record_move(changes, move, is_project);
  }
  table.write(file, rows.ids, changes);
}

std::size_t write_reverted_table(io::StagedFile& file, const TableCopy& table, const ProjectionSet& set) {
  if (!is_subtracted(table)) {
    throw Error(Subject::table,
                table.has_column(kFirstName)
                    ? fmt::format("{} has no {}, so nothing says how its images were moved: another program subtracted "
                                  "from them and has to revert that, or one has dropped the columns that begin with rf",
                                  set.table, kFirstBox)
                    : fmt::format("{} has no {}, so it is not a table of subtracted particles", set.table, kFirstName));
  }
  const Rows rows(set, set.particles);
  std::vector<int> boxes(set.rows.size());
  std::vector<int> box_of_group(set.optics.size());
  table.visit(rows.ids, [&](const TableRow& row) {
    const int box = boxes[row.id] = static_cast<int>(std::clamp(number_in(row, kFirstBox), 0.0, 1e6));
    const int earlier = std::exchange(box_of_group[rows.by_id[row.id]->optics], box);
    if (earlier == 0 || earlier == box) return;
    throw Error(Subject::table, fmt::format("{} has first images of the boxes {} and {} in one optics group: take them "
                                            "apart with --select {}={}",
                                            set.table, earlier, box, kFirstBox, box));
  });

  TableChanges changes{.dropped = {kFirstName, kFirstBox, kScale, kDefocusChange}};
  for (const int axis : {0, 1, 2}) {
    for (const char* pattern : {kImageMove, kCentre}) changes.dropped.push_back(label_of(pattern, axis));
  }
  changes.columns.push_back({"rlnImageName", [](const TableRow& row) { return std::string(row.cell(kFirstName)); }});
  set_box(changes, table, [&](const TableRow& row) { return std::to_string(boxes[row.id]); });
  const PoseColumns poses(table, set, rows.by_id, [](const TableRow& row) {
    return Move{minus({}, vector_in(row, kImageMove)), minus({}, vector_in(row, kCentre)),
                -number_in(row, kDefocusChange)};
  });
  if (table.has_column(label_of(kImageMove, 0))) poses.add(changes);
  return table.write(file, rows.ids, changes);
}

void write_optimisation_set(io::StagedFile& file, const std::string& particles, const std::string& tomograms) {
  const auto quoted = [](const std::string& name) {
    if (name.find_first_of(" \t#'\"") == std::string::npos) return name;
    return fmt::format("{0}{1}{0}", name.find('"') == std::string::npos ? '"' : '\'', name);
  };
  file.append(fmt::format("\n# version 50001\n\ndata_\n\n_rlnTomoParticlesFile {}\n_rlnTomoTomogramsFile {}\n",
                          quoted(particles), quoted(tomograms)));
}

}  // namespace recfourier
