#pragma once

#include <array>
#include <cstddef>
#include <cstdint>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/core/particle.hpp"
#include "recfourier/core/settings.hpp"
#include "recfourier/io/stack.hpp"
#include "recfourier/metadata/format.hpp"
#include "recfourier/metadata/missing_values.hpp"
#include "recfourier/metadata/odd_aberrations.hpp"
#include "recfourier/metadata/recentring.hpp"
#include "recfourier/metadata/row_choice.hpp"
#include "recfourier/metadata/suspicion.hpp"
#include "recfourier/metadata/tilt_options.hpp"

namespace recfourier::metadata {

inline constexpr std::size_t kMaxRows = 500'000'000;
inline constexpr std::size_t kMaxLineBytes = 1U << 20U;
inline constexpr std::size_t kMaxColumns = 4096;
inline constexpr std::size_t kMaxListedProblems = 20;

enum class PixelSource { none, option, table, header };

/// A map that is to be projected. It gives the box and the pixel size where a table and its stacks state none.
struct StandIn {
  std::string name;
  int box_px = 0;
  double pixel_angstrom = 0;  ///< 0 if it states none.
};

struct ReadOptions {
  std::string datadir{};
  std::vector<std::string> passthroughs{};    ///< One for each .cs table in turn, or one for them all.
  std::optional<double> sampling_angstrom{};  ///< Overrides the table and the headers. Shifts keep their pixels.
  bool use_weights = false;                   ///< Else every weight is 1.
  CtfMode ctf = CtfMode::none;                ///< With none, every CTF is left at its defaults.
  bool need_halves = false;                   ///< Check the table's half column, if it has one.
  bool need_classes = false;                  ///< Refuse a table without a valid class column.
  bool need_pixel_size = false;               ///< For options in angstroms. A CtfMode implies it.
  bool need_micrographs = false;              ///< Fill ProjectionSet::micrographs.
  bool may_lack_stacks = false;               ///< One that is not found is only a warning, and has a box of 0.
  bool may_read_pixels = true;                ///< A sample, for what a table does not say truly: Warp's hand.
  Allowed allowed{};
  int threads = 1;
  OddAberrations odd_aberrations = OddAberrations::on;
  TiltOptions tilts{};
  RowChoice choice{};
  std::optional<Recentring> recentring{};
  MemoryFiles memory_files{};
  MissingValues missing{};
  /// With it the images need not exist or be named, except in a tomography project, and the set cannot read them.
  std::optional<StandIn> stand_in{};
  /// Set by the reader of several tables: how many of `choice`'s indices belong to the tables before this one.
  std::optional<std::size_t> indices_before{};

  bool is_one_of_several() const { return indices_before.has_value(); }
};

/// What the table says about a particle besides its geometry.
struct RowInfo {
  std::uint32_t row = 0;           ///< From 1, counting disabled rows too.
  std::uint32_t line = 0;          ///< From 1. 0 in a .cs file.
  std::uint32_t class_number = 0;  ///< From 1. 0 if it has none.
  std::uint32_t half = 0;          ///< 1 or 2. 0 if the table has no split.
  /// From 1, in an order that does not depend on the rows'. Segments of one helical tube share it. 0 if it has none.
  std::uint32_t filament = 0;
  /// For a tilt of a particle, the row that stands for the particle: its own, or in a flat table its first. Else 0.
  std::uint32_t particle_row = 0;
  /// The first column and row of its square, if it is cut out of a tilt image.
  std::array<std::uint16_t, 2> corner_px{};
  bool operator==(const RowInfo&) const = default;
};

/// Where a particle was picked, before any refined shift.
struct Pick {
  std::uint64_t place = 0;          ///< A hash of its micrograph's or tomogram's name. 0 if the table does not say.
  std::array<float, 3> position{};  ///< x, y and z.
  float unit_angstrom = 0;          ///< Of `position`. 0 stands for the pixel of its image.
};

/// Of a set in which each particle has an entry for each of its tilts.
struct TiltCounts {
  std::size_t particles = 0;
  std::size_t series = 0;             ///< Above 0 for a tomography project, which must get CtfMode::weighted.
  std::size_t leaving_particles = 0;  ///< Those that some of their series' tilts do not show.
  std::size_t limited_images = 0;     ///< Those that --max_tilt and --max_dose leave out.
  int map_box = 0;                    ///< --particle_box, if the particles are cut out of tilt images.
};

/// One of the tables that a set was read from.
struct TablePart {
  std::string name;
  const Format* format = &kXmippFormat;
  std::size_t row_count = 0;  ///< The set numbers the rows through all its tables.
  std::size_t disabled_count = 0;
  std::size_t unselected_count = 0;
};

struct HowRead;

/// The enabled and chosen rows of a table, in its order, with every file convention converted.
struct ProjectionSet {
  std::string table;  ///< As the user named it.
  const Format* format = &kXmippFormat;

  /// Three lists of one length. Particle::id is the position in them, and Particle::sum is 0.
  std::vector<Particle> particles;
  std::vector<io::ImageRef> images;
  std::vector<RowInfo> rows;

  /// By RowInfo::row - 1, or for a tilt by RowInfo::particle_row - 1. Empty if the table has no coordinates.
  std::vector<Pick> picks;
  /// With ReadOptions::need_micrographs, the names of the micrographs or tilt series, in rising order. Where a table
  /// names none, its stacks stand in.
  std::vector<std::string> micrographs;
  std::vector<std::uint32_t> micrograph_of;  ///< The position in those, by Particle::id.

  /// Only groups that have particles, in an order that does not depend on the rows'.
  std::vector<Optics> optics;
  /// Ordered by name, so sorting by ImageRef gives one order however the rows were shuffled.
  std::vector<io::Stack> stacks;
  /// Tables, sidecars and stacks, including stacks that only disabled rows or other blocks name.
  std::vector<std::string> input_files;

  std::size_t row_count = 0;       ///< Disabled rows included.
  std::size_t disabled_count = 0;  ///< With the rows that cryoSPARC never aligned.
  CtfMode ctf = CtfMode::none;     ///< What its values were read for. Never `from_table`.
  bool has_ctf = false;            ///< It has the columns.
  bool has_unapplied_ctf = false;  ///< They hold values, and `ctf` is none.
  bool phase_flipped = false;      ///< It says that its images' phases were flipped.
  bool has_weights = false;
  bool has_halves = false;
  bool has_classes = false;
  PixelSource pixel_source = PixelSource::none;  ///< With none, the pixel size is 1.

  std::vector<std::string> conventions;  ///< How the table was understood, a short line each.
  /// What is ignored or assumed.
  std::vector<std::string> notices;
  std::vector<std::string> problems;  ///< The first kMaxListedProblems reasons to refuse the set.
  std::size_t problem_count = 0;
  /// What was left out, each with its cure, and without a leading "Warning:".
  std::vector<std::string> warnings;
  std::vector<Suspicion> suspicions;
  TiltCounts tilts;
  std::size_t unselected_count = 0;  ///< Rows that the options' choice left out.
  std::size_t index_count = 0;       ///< What indices count: the rows, or the particles of a flat table of tilts.
  double stated_pixel_angstrom = 0;  ///< The first group's before --sampling, or 0 if it has none or a placeholder.
  std::vector<TablePart> joined;     ///< If there are several tables. `format` is then the first's.
  std::vector<std::shared_ptr<HowRead>> how_read;  ///< For TableCopy: one for each of tables().

  /// The one table, or those that were joined.
  std::vector<TablePart> tables() const;
  bool has_tilts() const { return !rows.empty() && rows.front().particle_row != 0; }
  /// For messages: "image 12 of a.mrcs (run.star, row 7, line 31)".
  std::string describe(std::uint32_t particle_id) const;
  /// For messages: "row 7", or "12 rows (7, 9, 10, 15, 16, ...)".
  std::string list_rows(std::span<const std::uint32_t> particle_ids) const;
};

/// Reads tables ("file" or "block@file") and their stacks' headers, and joins them in this order. Their optics groups
/// stay apart, and where only some have a half split, the others' rows have half 0. Throws Error with the problems.
ProjectionSet read_projection_set(const std::vector<std::string>& tables, const ReadOptions& options = {});

/// The same, but problems are returned. A set that has any is good only for its counts and optics: it may be empty,
/// a stack may have no header, and a box may be 0.
ProjectionSet inspect_projection_set(const std::vector<std::string>& tables, const ReadOptions& options = {});

/// The particles of a table that does not state their contrast are read as dark ones. This undoes that, for TableCopy
/// too.
void take_particles_as_light(ProjectionSet& set);

/// The set's problems as one message.
std::string problem_summary(const ProjectionSet& set);

}  // namespace recfourier::metadata
