#include "recfourier/metadata/projection_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "metadata/cistem/cistem_table.hpp"
#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/reading/join.hpp"
#include "metadata/reading/notes.hpp"
#include "metadata/reading/readers.hpp"
#include "metadata/tomography/project.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/parallel.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

/// A format of STAR files.
struct TextReader {
  const Format* format;
  void (*read_rows)(SetBuilder&, const StarFile&, std::span<const Block* const>);
  std::string_view usual_block;  ///< The one that its program reads. Empty for the first.
};
constexpr TextReader kXmippReader{&kXmippFormat, read_xmipp_rows, ""};
constexpr TextReader kRelionReader{&kRelionFormat, read_relion_rows, "particles"};
constexpr TextReader kCistemReader{&kCistemFormat,
                                   [](SetBuilder& builder, const StarFile& file, std::span<const Block* const> blocks) {
                                     read_cistem_rows(builder, file, blocks, {});
                                   },
                                   ""};

/// The poses and aberrations that TableCopy wrote stay in cryoSPARC's frame.
constexpr Format kRelionFormatOfCryosparc = [] {
  Format format = kRelionFormat;
  format.dihedral_axis = kCryosparcFormat.dihedral_axis;
  format.states_icosahedral_axes = kCryosparcFormat.states_icosahedral_axes;
  format.confirms_odd_sign = kCryosparcFormat.confirms_odd_sign;
  format.may_shift_odd_centre = kCryosparcFormat.may_shift_odd_centre;
  return format;
}();

/// Those from cisTEM keep its axes, and its halves.
constexpr Format kRelionFormatOfCistem = [] {
  Format format = kRelionFormat;
  format.names_first_axes = kCistemFormat.names_first_axes;
  format.refines_halves_together = kCistemFormat.refines_halves_together;
  format.may_shift_odd_centre = kCistemFormat.may_shift_odd_centre;
  return format;
}();

/// Null if the block lists no particles. One with both kinds of image column is of the kind that its poses are.
const TextReader* reader_of(const Block& block, const ReadOptions& options) {
  const bool relion = block.find({"rlnImageName", "rlnTomoParticleName"}) ||
                      (block.find("rlnTomoName") && block.find({"rlnCoordinateZ", "rlnCenteredCoordinateZAngst"}));
  if (xmipp_image_column(block) && !(relion && block.find("rlnAngleRot") && !block.find("angleRot"))) {
    return &kXmippReader;
  }
  if (relion || (options.stand_in && block.find("rlnAngleRot"))) return &kRelionReader;
  if (is_cistem_block(block)) return &kCistemReader;
  return options.stand_in && block.find("angleRot") ? &kXmippReader : nullptr;
}

[[noreturn]] void not_a_particle_table(const StarFile& file) {
  if (file.blocks().empty()) {
    throw Error(file.name() + " is not a particle table: it is empty, or has no data_ block or loop_ of labels");
  }
  const bool no_rows = std::ranges::all_of(file.blocks(), [](const Block& block) { return block.row_count == 0; });
  throw Error(fmt::format("{} is not a particle table: it has no {}column named image or rlnImageName", file.name(),
                          no_rows ? "rows, and no " : ""));
}

std::vector<const Block*> choose_blocks(SetBuilder& builder, const StarFile& file, const std::string& pattern) {
  if (!pattern.empty()) {
    std::vector<const Block*> blocks = match_blocks(file, pattern);
    for (const Block* block : blocks) {
      if (reader_of(*block, builder.options) != nullptr &&
          reader_of(*block, builder.options) == reader_of(*blocks[0], builder.options))
        continue;
      throw Error(fmt::format("{}: the block {} is not a particle table: it has no column named image or rlnImageName",
                              file.name(), quote(block->name)));
    }
    return blocks;
  }
  std::vector<const Block*> candidates;
  for (const Block& block : file.blocks()) {
    if (reader_of(block, builder.options) != nullptr) candidates.push_back(&block);
  }
  if (candidates.empty()) not_a_particle_table(file);
  const auto named = std::ranges::find_if(candidates, [&](const Block* block) {
    return !block->name.empty() && lower_case(block->name) == reader_of(*block, builder.options)->usual_block;
  });
  const Block* chosen = named != candidates.end() ? *named : candidates[0];
  if (candidates.size() > 1) {
    builder.notice(
        fmt::format("{0} has {1} blocks of images, and only {2} on line {3} is read: NAME@{0} selects another, "
                    "and '.*@{0}' all",
                    file.name(), candidates.size(), quote(chosen->name), chosen->line));
  }
  return {chosen};
}

/// A table that TableCopy converted is read as its original was.
void heed_notes(SetBuilder& builder, const StarFile& file, const Block& particles) {
  const std::string origin = read_notes(file.text()).axes;
  for (const auto& [name, format] : {std::pair(kCryosparcFormat.name, &kRelionFormatOfCryosparc),
                                     std::pair(kCistemFormat.name, &kRelionFormatOfCistem)}) {
    if (origin != name) continue;
    builder.set.format = format;
    builder.set.conventions.push_back(
        fmt::format("written from {0}'s particles, so the symmetry axes are {0}'s", name));
  }
  if (origin == kCistemFormat.name && particles.find("rlnParticleFigureOfMerit")) builder.options.use_weights = true;
}

void read_text_rows(SetBuilder& builder, const StarFile& file, const std::string& pattern) {
  const std::vector<const Block*> blocks = choose_blocks(builder, file, pattern);
  const TextReader& reader = *reader_of(*blocks[0], builder.options);
  builder.set.format = reader.format;
  if (reader.format == &kRelionFormat) heed_notes(builder, file, *blocks[0]);
  std::size_t rows = 0;
  for (const Block* block : blocks) rows += block->row_count;
  builder.begin_rows(rows);
  reader.read_rows(builder, file, blocks);
  for (const Block& block : file.blocks()) {
    if (std::ranges::find(blocks, &block) == blocks.end()) skip_block(builder, file, block);
  }
}

/// Runs `read`, and turns what stops it into a problem of an empty set.
template <class Read>
void collect_failure(ProjectionSet& set, Read&& read) {
  try {
    read();
  } catch (const UsageError&) {
    throw;
  } catch (const Error& error) {
    std::string text = error.what();
    const std::string path = split_block_name(set.table).path;
    if (text.find(path) == std::string::npos && set.joined.empty()) text = path + ": " + text;
    set.problems.insert(set.problems.begin(), text);
    set.problems.resize(std::min(set.problems.size(), kMaxListedProblems));
    ++set.problem_count;
    set.particles = {};
    set.images = {};
    set.rows = {};
  }
}

void recentre(ProjectionSet& set, Recentring recentring, int threads) {
  if (set.problem_count > 0 || set.particles.empty()) return;
  if (set.ctf == CtfMode::none) recentring.depth_sign = 0;
  recentring.check(set.optics[0]);
  constexpr std::size_t kRun = 4096;
  parallel_for((set.particles.size() + kRun - 1) / kRun, threads, [&](std::size_t run, int /*worker*/) {
    for (std::size_t i = run * kRun; i < std::min(set.particles.size(), (run + 1) * kRun); ++i) {
      recentring.apply(set.optics[set.particles[i].optics], set.particles[i]);
    }
  });
}

/// Programs that know no CTF fill its columns with zeros.
bool has_only_zero_ctfs(const ProjectionSet& set) {
  return set.problem_count == 0 && !set.particles.empty() &&
         std::ranges::all_of(set.particles, [](const Particle& row) {
           return row.ctf.defocus_u_angstrom == 0 && row.ctf.defocus_v_angstrom == 0 && row.ctf.phase_shift_rad == 0;
         });
}

/// From a format's rows to the finished set.
void build(ProjectionSet& set, const std::string& path, const ReadOptions& options,
           const std::function<void(SetBuilder&)>& read_rows) {
  const ProjectionSet unread = set;
  SetBuilder builder(set, options, path);
  read_rows(builder);
  if (!options.is_one_of_several()) tomography::refuse_tilt_options(set, options.tilts);
  builder.end_rows();
  if (builder.is_ctf_optional() && builder.applies_ctf() && has_only_zero_ctfs(set)) {
    ReadOptions without_ctf = options;
    without_ctf.ctf = CtfMode::none;
    set = unread;
    return build(set, path, without_ctf, read_rows);
  }
  (options.stand_in ? stand_in_for_stacks : open_stacks)(builder);
  resolve_optics(builder);
  check_rows(builder);
  check_plausibility(builder);
  builder.list_micrographs();
  if (options.recentring) recentre(set, *options.recentring, builder.threads());
}

void read_parameters(ProjectionSet& set, const std::string& path, ParFile par, const ReadOptions& options) {
  const StarFile file(Source(path, std::move(par.star)), std::clamp(options.threads, 1, SetBuilder::kMostThreads), 0);
  const Block* block = &file.blocks().front();
  set.format = &kCistemFormat;
  build(set, path, options, [&](SetBuilder& builder) {
    builder.begin_rows(block->row_count);
    read_cistem_rows(builder, file, {&block, 1}, par.microscope);
  });
}

void refuse_unused_values(const ProjectionSet& set, const MissingValues& given) {
  const auto takes_them = [](const TablePart& table) {
    return table.format->takes_missing_values || table.row_count == 0;
  };
  if (given == MissingValues{} || std::ranges::any_of(set.tables(), takes_them)) return;
  throw UsageError(
      fmt::format("--stack, --voltage, --cs and --amplitude_contrast are for the tables of cisTEM and Frealign: {} has "
                  "columns for them",
                  set.table));
}

void check_options(const ReadOptions& options) {
  if (options.sampling_angstrom && !(*options.sampling_angstrom > 0 && std::isfinite(*options.sampling_angstrom))) {
    throw UsageError("--sampling must be a positive number of angstroms");
  }
  tomography::check_tilt_options(options.tilts);
}

void read_job(ProjectionSet& set, RelionJob job, const ReadOptions& options) {
  set.table = job.particles;
  read_table(set, Source(job.particles), "", options);
  set.input_files.insert(set.input_files.end(), job.files.begin(), job.files.end());
  set.notices.insert(set.notices.end(), job.notices.begin(), job.notices.end());
  if (job.phase_flipped && set.ctf != CtfMode::none) set.phase_flipped = true;
  set.how_read.front()->job = std::move(job);
}

ProjectionSet inspect_table(const std::string& table, const ReadOptions& options) {
  ProjectionSet set;
  set.table = table;
  const BlockName name = split_block_name(table);
  collect_failure(set, [&] {
    if (std::optional<RelionJob> job = find_relion_job(table)) return read_job(set, std::move(*job), options);
    read_table(set, Source(name.path, options.memory_files), name.pattern, options);
  });
  return set;
}

/// The passthrough files go to the .cs tables in turn. A single one serves them all.
std::vector<ProjectionSet> inspect_tables(std::span<const std::string> tables, ReadOptions options) {
  const std::vector<std::string> passthroughs = options.passthroughs;
  std::vector<ProjectionSet> sets;
  std::size_t cs_tables = 0;
  std::size_t indices = 0;
  for (const std::string& table : tables) {
    options.indices_before = indices;
    if (!passthroughs.empty()) options.passthroughs = {passthroughs[std::min(cs_tables, passthroughs.size() - 1)]};
    const ProjectionSet& set = sets.emplace_back(inspect_table(table, options));
    indices += set.index_count;
    if (set.format->takes_passthrough) ++cs_tables;
  }
  const bool all_read = std::ranges::all_of(sets, [](const ProjectionSet& set) { return set.row_count > 0; });
  if (all_read && passthroughs.size() != cs_tables && passthroughs.size() > std::min<std::size_t>(cs_tables, 1)) {
    throw UsageError(fmt::format("--passthrough needs a file for each of the {} .cs tables, and has {}", cs_tables,
                                 passthroughs.size()));
  }
  return sets;
}

/// Once every table is read.
void check_choice(ProjectionSet& set, const RowChoice& choice) {
  for (const Condition& condition : choice.conditions) condition.check_use(set.table);
  if (choice.indices) {
    const Indices& indices = *choice.indices;
    set.input_files.push_back(indices.file);
    const std::string held = fmt::format("{} has {} {}", set.table, set.index_count,
                                         set.index_count == set.row_count ? "rows" : "particles");
    if (indices.is_mask && indices.listed.size() != set.index_count) {
      throw Error(fmt::format("{} is a mask of {} values, and {}", indices.file, indices.listed.size(), held));
    }
    if (indices.listed.size() > set.index_count) {
      throw Error(fmt::format("{} lists the index {}, and {}, which count from 0", indices.file,
                              indices.listed.size() - 1, held));
    }
    if (indices.repeats > 0) {
      set.notices.push_back(
          fmt::format("{} repeats {} of its indices, and each row is used once", indices.file, indices.repeats));
    }
  }
  if (!set.particles.empty()) return;
  std::string asked;
  for (const Condition& condition : choice.conditions) {
    asked += fmt::format("{} {}", asked.empty() ? " --select" : "", quote(condition.text()));
  }
  if (choice.indices) asked += " --indices " + choice.indices->file;
  throw Error(fmt::format("no enabled row of {} is left by{}", set.table, asked));
}

/// The table that holds a row of the set, and the row's number in it.
std::pair<std::string_view, std::uint32_t> locate_row(const ProjectionSet& set, std::uint32_t row) {
  for (const TablePart& part : set.joined) {
    if (row <= part.row_count) return {part.name, row};
    row -= static_cast<std::uint32_t>(part.row_count);
  }
  return {set.table, row};
}

}  // namespace

std::vector<TablePart> ProjectionSet::tables() const {
  if (!joined.empty()) return joined;
  return {{table, format, row_count, disabled_count, unselected_count}};
}

std::string ProjectionSet::describe(std::uint32_t particle_id) const {
  const io::ImageRef image = images.at(particle_id);
  const auto [name, row] = locate_row(*this, rows.at(particle_id).row);
  return fmt::format("image {} of {} ({})", image.image + 1, stacks.at(image.stack).path,
                     row_location(std::string(name), {.row = row, .line = rows[particle_id].line}));
}

std::string ProjectionSet::list_rows(std::span<const std::uint32_t> particle_ids) const {
  constexpr std::size_t kMostListed = 10;
  std::vector<std::uint32_t> numbers;
  for (const std::uint32_t id : particle_ids) numbers.push_back(rows.at(id).row);
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::string list;
  for (std::size_t i = 0; i < std::min(numbers.size(), kMostListed); ++i) {
    const auto [name, row] = locate_row(*this, numbers[i]);
    list += fmt::format("{}{}", i > 0 ? ", " : "", row);
    if (!joined.empty()) list += fmt::format(" of {}", name);
  }
  if (numbers.size() == 1) return "row " + list;
  return fmt::format("{} rows ({}{})", numbers.size(), list, numbers.size() > kMostListed ? ", ..." : "");
}

void read_table(ProjectionSet& set, Source source, const std::string& block_pattern, const ReadOptions& options) {
  collect_failure(set, [&] {
    const std::string path = source.name();
    set.input_files.push_back(path);
    set.how_read = {std::make_shared<HowRead>(HowRead{path, source.stamp(), block_pattern, options})};
    std::error_code error;
    if (!options.datadir.empty() && !std::filesystem::is_directory(options.datadir, error)) {
      throw Error(fmt::format("--datadir {} is not a folder", options.datadir));
    }
    if (CsFile::recognizes(source)) {
      if (!block_pattern.empty()) throw Error(path + " is a cryoSPARC file, which has no blocks");
      set.format = &kCryosparcFormat;
      return build(set, path, options, [&](SetBuilder& builder) { read_cryosparc_rows(builder, source); });
    }
    if (io::extension_of(path) == "cistem") {
      throw Error(
          path +
          " is in cisTEM's binary form, which cannot be read: its convert_binary_to_star makes a STAR file of it");
    }
    Source text = std::move(source).as_text();
    std::optional<ParFile> par = read_par_file(text);
    const auto refuse_passthrough = [&] {
      if (options.passthroughs.empty() || options.is_one_of_several()) return;
      throw UsageError(fmt::format("--passthrough is for cryoSPARC .cs files, and {} is a text table", path));
    };
    if (par) {
      refuse_passthrough();
      if (!block_pattern.empty()) throw Error(path + " is a parameter file, which has no blocks");
      return read_parameters(set, path, std::move(*par), options);
    }
    const StarFile file(std::move(text), std::clamp(options.threads, 1, SetBuilder::kMostThreads));
    refuse_passthrough();
    if (tomography::is_project(file, options)) return tomography::read_project(set, file, options);
    build(set, path, options, [&](SetBuilder& builder) { read_text_rows(builder, file, block_pattern); });
  });
}

ProjectionSet inspect_projection_set(const std::vector<std::string>& tables, const ReadOptions& options) {
  check_options(options);
  if (tables.empty()) throw UsageError("no table is given");
  if (tables.size() == 1 && options.passthroughs.size() > 1) throw UsageError("one table takes one --passthrough");
  ProjectionSet set =
      tables.size() == 1 ? inspect_table(tables[0], options) : join(inspect_tables(tables, options), options);
  refuse_unused_values(set, options.missing);
  if (set.problem_count == 0 && options.choice.is_made())
    collect_failure(set, [&] { check_choice(set, options.choice); });
  if (set.problem_count == 0 && tables.size() > 1) tomography::refuse_tilt_options(set, options.tilts);
  std::erase_if(set.input_files, [&](const std::string& name) { return options.memory_files.contains(name); });
  return set;
}

ProjectionSet read_projection_set(const std::vector<std::string>& tables, const ReadOptions& options) {
  ProjectionSet set = inspect_projection_set(tables, options);
  if (set.problem_count > 0) throw Error(Subject::table, problem_summary(set));
  return set;
}

void take_particles_as_light(ProjectionSet& set) {
  const std::vector<TablePart> tables = set.tables();
  for (std::size_t i = 0; i < tables.size(); ++i) {
    if (!tables[i].format->takes_missing_values) continue;
    HowRead& how = *set.how_read.at(i);
    how.particles_are_light = true;
    for (io::Stack& stack : set.stacks) {
      if (!stack.negated_from || std::ranges::count(how.files, stack.path, &NamedFile::path) == 0) continue;
      stack.format = *stack.negated_from;
      stack.negated_from.reset();
    }
  }
}

std::string problem_summary(const ProjectionSet& set) {
  if (set.problem_count == 1) return set.problems.at(0);
  std::string text = fmt::format("{} has {} problems:", set.table, set.problem_count);
  for (const std::string& problem : set.problems) text += "\n  " + problem;
  if (set.problem_count > set.problems.size()) {
    text += fmt::format("\n  and {} more", set.problem_count - set.problems.size());
  }
  return text;
}

}  // namespace recfourier::metadata
