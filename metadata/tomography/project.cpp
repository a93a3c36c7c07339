#include "metadata/tomography/project.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <utility>

#include "metadata/reading/notes.hpp"
#include "metadata/tomography/checks/geometry.hpp"
#include "metadata/tomography/particles.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/limits.hpp"

namespace recfourier::metadata::tomography {
namespace {

const Block* optimisation_set(const StarFile& file) {
  const auto found = std::ranges::find_if(file.blocks(), [](const Block& block) {
    return block.row_count > 0 && block.find({"rlnTomoParticlesFile", "rlnTomoTomogramsFile"});
  });
  return found == file.blocks().end() ? nullptr : &*found;
}

/// The files that an optimisation set names, or the Notes of a table of particles.
class Entries {
 public:
  Entries(const StarFile& file, const ReadOptions& options)
      : file_(file),
        block_(optimisation_set(file)),
        notes_(read_notes(file.text())),
        paths_(file.name(), options.datadir) {}

  bool exist() const { return block_ != nullptr; }

  // Each is empty if none is named.
  std::string particles() const { return path("rlnTomoParticlesFile", {}, "table of particles"); }
  std::string tomograms() const { return path("rlnTomoTomogramsFile", notes_.tomograms, "table of tomograms"); }
  std::string trajectories() const { return path("rlnTomoTrajectoriesFile", notes_.trajectories, "trajectories"); }

 private:
  std::string path(std::string_view label, std::string name, const std::string& what) const {
    if (block_ != nullptr) {
      if (block_->row_count > 1) throw Error(file_.name() + " has several rows, and an optimisation set has one");
      file_.read_rows(*block_, 1, [&](int /*worker*/, Record& record) { name = record.text(block_->find(label)); });
    }
    return name.empty() ? name : find_file(paths_, what, name);
  }

  const StarFile& file_;
  const Block* block_;
  Notes notes_;
  PathSearch paths_;
};

/// 2-D stacks need none, but a copy of their table may later serve to cut the particles out anew.
void remember_unused_trajectories(SetBuilder& builder, const Entries& entries, const Block& particles) {
  if (!particles.find("rlnTomoParticleName")) return;  // Their order would decide, and a copy has other rows.
  try {
    builder.how.trajectories = entries.trajectories();
  } catch (const Error&) {
    builder.how.trajectories.clear();  // They need not exist.
  }
}

std::vector<bool> used_series(const SetBuilder& builder, const Tomograms& tomograms, const std::vector<Site>& sites) {
  std::vector<bool> used(tomograms.series().size());
  for (const RowInfo& row : builder.set.rows) used[tomograms.index_of(*sites[row.row - 1].series)] = true;
  return used;
}

void describe_series(SetBuilder& builder, const Series& series, bool cuts_out) {
  std::vector<std::string>& conventions = builder.set.conventions;
  const auto add = [&](const char* text) {
    if (std::ranges::find(conventions, text) == conventions.end()) conventions.emplace_back(text);
  };
  add(series.from_angles ? "tilts given by angles and shifts (RELION 5)" : "tilts given by matrices (RELION 4, Warp)");
  if (series.is_from_warp()) add("coordinates in the pixels of the stacks (Warp)");
  if (series.deformation && cuts_out) add("2-D deformations are applied");
}

/// Every series gives squares of the same width in angstroms, and the first gives the map its voxel size.
void size_squares(SetBuilder& builder, const Series& first, const CutSize& size) {
  const double pixel = first.optics.pixel_angstrom;
  const double side_px = std::round(size.bin * size.map_box);
  if (side_px > limits::kMaxBox) {
    throw UsageError(fmt::format("--particle_box {} and --bin {:g} need squares of {:g} pixels, and the limit is {}",
                                 size.map_box, size.bin, side_px, limits::kMaxBox));
  }
  for (auto& entry : builder.groups.entries()) {
    Group& group = entry.value;
    const double own_px = std::round(side_px * pixel / group.optics.pixel_angstrom);
    group.optics.box_px = static_cast<int>(std::min(own_px, 1e9));
    group.rank = group.optics.pixel_angstrom == pixel ? 0 : 1;
  }
  builder.set.tilts.map_box = size.map_box;
  if (std::abs(side_px - size.bin * size.map_box) > 1e-3) {
    builder.notice(
        fmt::format("a box of {} at a binning of {:g} is no whole number of pixels, so {:g} are cut out and "
                    "the binning is {:.6g}",
                    size.map_box, size.bin, side_px, side_px / size.map_box));
  }
}

/// Tells the problems of the series that have particles. Returns the first of these series.
const Series* check_series(SetBuilder& builder, const ParticleTable& table, const Tomograms& tomograms,
                           const std::vector<bool>& used) {
  const Series* first = nullptr;
  for (std::size_t i = 0; i < used.size(); ++i) {
    const Series& series = tomograms.series()[i];
    if (!used[i]) continue;
    if (first == nullptr) first = &series;
    ++builder.set.tilts.series;
    if (series.problem.empty()) {
      describe_series(builder, series, table.cut_size().has_value());
      check_tilts(builder, series, table.map_box());
    } else {
      builder.problem(series.problem +
                      (table.has_subtomograms() ? ". 3-D subtomograms cannot be used without their tilt series" : ""));
    }
  }
  return first;
}

void read_particles(ProjectionSet& set, const StarFile& file, const Entries& entries, const ReadOptions& options) {
  SetBuilder builder(set, options, file.name());
  const TiltOptions& given = options.tilts;
  const std::string tomograms_path = given.tomograms.empty() ? entries.tomograms() : given.tomograms;
  if (tomograms_path.empty()) throw Error("the optimisation set has no rlnTomoTomogramsFile: give --tomograms");
  builder.how.tomograms = tomograms_path;
  builder.how.has_tilts = true;
  Tomograms tomograms(builder, tomograms_path);
  ParticleTable table(builder, file, tomograms);
  const std::optional<CutSize>& cut_size = table.cut_size();
  set.conventions.emplace_back(cut_size ? "particles are cut out of the tilt images, where protein is dark"
                                        : "a 2-D stack for each particle");

  std::vector<Site> sites = table.read_rows();
  check_particle_angles(builder, table.block(), sites);
  const std::vector<bool> used = used_series(builder, tomograms, sites);
  if (cut_size) tomograms.open_images(builder, used);
  const std::size_t row_problems = set.problem_count;
  const Series* first = check_series(builder, table, tomograms, used);
  if (first == nullptr || set.problem_count > row_problems) {
    set.particles = {};
    set.images = {};
    set.rows = {};
    return;
  }

  if (cut_size) {
    size_squares(builder, *first, *cut_size);
    for (std::size_t i = 0; i < set.rows.size(); ++i) set.images[i] = sites[set.rows[i].row - 1].series->tilts[0].image;
    const std::string path = given.trajectories.empty() ? entries.trajectories() : given.trajectories;
    if (!path.empty()) {
      set.input_files.push_back(path);
      builder.how.trajectories = path;
      set.conventions.emplace_back("trajectories are applied");
      read_trajectories(builder, path, file, table.block(), sites);
    }
  } else {
    if (!given.trajectories.empty()) {
      builder.notice("--trajectories has no effect on 2-D stacks: --particle_box cuts the particles out anew");
    }
    remember_unused_trajectories(builder, entries, table.block());
    open_stacks(builder);
  }
  resolve_optics(builder);
  if (options.recentring && !cut_size && set.problem_count == 0) options.recentring->check(set.optics.at(0));
  check_rows(builder);
  if (set.problem_count == 0) expand_tilts(builder, tomograms, table, sites);
  check_plausibility(builder);
  builder.list_micrographs();
}

}  // namespace

void check_tilt_options(const TiltOptions& options) {
  const auto require = [](bool holds, const char* message) {
    if (!holds) throw UsageError(message);
  };
  require(options.box_px == 0 || options.box_px >= limits::kMinBox, "--particle_box must be at least 4");
  require(options.bin == 0 || options.bin >= 1, "--bin must be at least 1");
  require(options.hand >= -1 && options.hand <= 1, "--tomo_hand must be 1 or -1");
  require(options.max_tilt_deg.value_or(0) >= 0, "--max_tilt must not be negative");
  require(options.max_dose_per_angstrom2.value_or(0) >= 0, "--max_dose must not be negative");
}

bool is_project(const StarFile& file, const ReadOptions& options) {
  return !options.tilts.tomograms.empty() || optimisation_set(file) != nullptr ||
         !read_notes(file.text()).tomograms.empty();
}

void read_project(ProjectionSet& set, const StarFile& file, ReadOptions options) {
  if (options.ctf == CtfMode::divided) {
    throw UsageError("--useCTF cannot be used on a tomography project, which is always corrected as with --ctf");
  }
  options.ctf = CtfMode::weighted;
  set.format = &kRelionFormat;
  const Entries entries(file, options);
  if (!entries.exist()) return read_particles(set, file, entries, options);

  const std::string path = entries.particles();
  if (path.empty()) throw Error(file.name() + " has no rlnTomoParticlesFile, so it names no particles");
  set.table = path;
  set.input_files.push_back(path);
  Source source(path);
  set.how_read.front()->path = path;
  set.how_read.front()->stamp = source.stamp();
  read_particles(set, StarFile(std::move(source), std::max(options.threads, 1)), entries, options);
}

void refuse_tilt_options(const ProjectionSet& set, const TiltOptions& options) {
  const auto refuse = [&](bool given, std::string_view option, std::string_view needs) {
    if (given) throw UsageError(fmt::format("{} needs {}, and {} is not one", option, needs, set.table));
  };
  constexpr std::string_view kProject = "a tomography project (an optimisation set, or a STAR table with --tomograms)";
  if (set.tilts.series > 0) return;
  refuse(!options.tomograms.empty(), "--tomograms", "a STAR table");
  refuse(!options.trajectories.empty(), "--trajectories", kProject);
  refuse(options.box_px != 0, "--particle_box", kProject);
  refuse(options.bin != 0, "--bin", kProject);
  refuse(options.hand != 0, "--tomo_hand", kProject);
  if (set.tilts.particles + set.tilts.limited_images > 0) return;
  refuse(options.max_tilt_deg.has_value(), "--max_tilt", "a table of tilt series");
  refuse(options.max_dose_per_angstrom2.has_value(), "--max_dose", "a table of tilt series");
}

}  // namespace recfourier::metadata::tomography
