#include "recfourier/metadata/projection_set.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <filesystem>
#include <utility>

#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/formats.hpp"
#include "metadata/tomography/project.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

/// Nothing if the block lists no particles. One with both kinds of image column is of the kind that its poses are.
std::optional<TableFormat> format_of(const Block& block) {
  const bool relion = block.find({"rlnImageName", "rlnTomoParticleName"}) ||
                      (block.find("rlnTomoName") && block.find({"rlnCoordinateZ", "rlnCenteredCoordinateZAngst"}));
  if (xmipp_image_column(block) && !(relion && block.find("rlnAngleRot") && !block.find("angleRot"))) {
    return TableFormat::xmipp;
  }
  return relion ? std::optional(TableFormat::relion) : std::nullopt;
}

[[noreturn]] void unread_format(const std::string& name, std::string_view program) {
  throw Error(
      fmt::format("{} is a {} table, a format that cannot be read: export the particles for RELION", name, program));
}

/// These two have no blocks, so they are known before the syntax is read.
void refuse_frealign_and_binary_cistem(const Source& source) {
  if (io::extension_of(source.name()) == "cistem") unread_format(source.name(), "cisTEM");
  const std::string head = source.excerpt(0, 4096);
  const auto has = [&](std::string_view word) { return head.find(word) != std::string::npos; };
  if (has("loop_") || has(std::string_view("\0", 1))) return;
  if (io::extension_of(source.name()) == "par" || (has(" THETA ") && has(" SHX ") && has(" DF1 "))) {
    unread_format(source.name(), "Frealign or cisTEM parameter");
  }
}

[[noreturn]] void not_a_particle_table(const StarFile& file) {
  for (const Block& block : file.blocks()) {
    if (block.find({"cisTEMPositionInStack", "cisTEMAnglePsi"})) unread_format(file.name(), "cisTEM");
  }
  if (file.blocks().empty()) {
    throw Error(file.name() + " is not a particle table: it is empty, or has no data_ block or loop_ of labels");
  }
  const bool no_rows = std::ranges::all_of(file.blocks(), [](const Block& block) { return block.row_count == 0; });
  throw Error(fmt::format("{} is not a particle table: it has no {}column named image or rlnImageName", file.name(),
                          no_rows ? "rows, and no " : ""));
}

std::vector<const Block*> choose_blocks(Draft& draft, const StarFile& file, const std::string& pattern) {
  if (!pattern.empty()) {
    std::vector<const Block*> blocks = match_blocks(file, pattern);
    for (const Block* block : blocks) {
      if (format_of(*block) && format_of(*block) == format_of(*blocks[0])) continue;
      throw Error(fmt::format("{}: the block {} is not a particle table: it has no column named image or rlnImageName",
                              file.name(), quote(block->name)));
    }
    return blocks;
  }
  std::vector<const Block*> candidates;
  for (const Block& block : file.blocks()) {
    if (format_of(block)) candidates.push_back(&block);
  }
  if (candidates.empty()) not_a_particle_table(file);
  // Xmipp reads the first block, and RELION the one named particles.
  const auto named = std::ranges::find_if(candidates, [](const Block* block) {
    return io::lower_case(block->name) == "particles" && format_of(*block) == TableFormat::relion;
  });
  const Block* chosen = named != candidates.end() ? *named : candidates[0];
  if (candidates.size() > 1) {
    draft.notice(
        fmt::format("{0} has {1} blocks of images, and only {2} on line {3} is read: NAME@{0} selects another, "
                    "and '.*@{0}' all",
                    file.name(), candidates.size(), quote(chosen->name), chosen->line));
  }
  return {chosen};
}

void read_text_rows(Draft& draft, const StarFile& file, const std::string& pattern) {
  const std::vector<const Block*> blocks = choose_blocks(draft, file, pattern);
  draft.set.format = format_of(*blocks[0]).value_or(TableFormat::xmipp);
  std::size_t rows = 0;
  for (const Block* block : blocks) rows += block->row_count;
  draft.begin_rows(rows);
  (draft.set.format == TableFormat::xmipp ? read_xmipp_rows : read_relion_rows)(draft, file, blocks);
  for (const Block& block : file.blocks()) {
    if (std::ranges::find(blocks, &block) == blocks.end()) skip_block(draft, file, block);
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
    if (text.find(path) == std::string::npos) text = path + ": " + text;
    set.problems.insert(set.problems.begin(), text);
    set.problems.resize(std::min(set.problems.size(), kMaxListedProblems));
    ++set.problem_count;
    set.particles = {};
    set.images = {};
    set.rows = {};
  }
}

void check_options(const ReadOptions& options) {
  if (options.sampling_angstrom && !(*options.sampling_angstrom > 0 && std::isfinite(*options.sampling_angstrom))) {
    throw UsageError("--sampling must be a positive number of angstroms");
  }
  tomography::check_tilt_options(options.tilts);
}

}  // namespace

std::string_view format_name(TableFormat format) {
  if (format == TableFormat::xmipp) return "Xmipp";
  return format == TableFormat::relion ? "RELION" : "cryoSPARC";
}

std::string ProjectionSet::describe(std::uint32_t particle_id) const {
  const io::ImageRef image = images.at(particle_id);
  return fmt::format("image {} of {} ({})", image.image + 1, stacks.at(image.stack).path,
                     row_location(table, rows.at(particle_id)));
}

std::string ProjectionSet::list_rows(std::span<const std::uint32_t> particle_ids) const {
  constexpr std::size_t kMostListed = 10;
  std::vector<std::uint32_t> numbers;
  for (const std::uint32_t id : particle_ids) numbers.push_back(rows.at(id).row);
  std::ranges::sort(numbers);
  numbers.erase(std::unique(numbers.begin(), numbers.end()), numbers.end());
  std::string list;
  for (std::size_t i = 0; i < std::min(numbers.size(), kMostListed); ++i) {
    list += fmt::format("{}{}", i > 0 ? ", " : "", numbers[i]);
  }
  if (numbers.size() == 1) return "row " + list;
  return fmt::format("{} rows ({}{})", numbers.size(), list, numbers.size() > kMostListed ? ", ..." : "");
}

void read_table(ProjectionSet& set, Source source, const std::string& block_pattern, const ReadOptions& options) {
  collect_failure(set, [&] {
    Draft draft(set, options, source.name());
    set.input_files.push_back(source.name());
    std::error_code error;
    if (!options.datadir.empty() && !std::filesystem::is_directory(options.datadir, error)) {
      draft.problem(fmt::format("--datadir {} is not a folder", options.datadir));
    }
    if (CsFile::recognizes(source)) {
      if (!block_pattern.empty()) throw Error(source.name() + " is a cryoSPARC file, which has no blocks");
      set.format = TableFormat::cryosparc;
      read_cryosparc_rows(draft, source);
    } else {
      refuse_frealign_and_binary_cistem(source);
      const StarFile file(std::move(source), draft.threads());
      if (!options.passthrough.empty()) {
        throw UsageError(fmt::format("--passthrough is for cryoSPARC .cs files, and {} is a text table", file.name()));
      }
      if (tomography::is_project(file, options)) return tomography::read_project(set, file, options);
      read_text_rows(draft, file, block_pattern);
    }
    tomography::refuse_tilt_options(set, options.tilts);
    draft.end_rows();
    open_stacks(draft);
    resolve_optics(draft);
    check_rows(draft);
    check_plausibility(draft);
  });
}

ProjectionSet inspect_projection_set(const std::string& table, const ReadOptions& options) {
  check_options(options);
  ProjectionSet set;
  set.table = table;
  const BlockName name = split_block_name(table);
  collect_failure(set, [&] { read_table(set, Source(name.path), name.pattern, options); });
  return set;
}

ProjectionSet read_projection_set(const std::string& table, const ReadOptions& options) {
  ProjectionSet set = inspect_projection_set(table, options);
  if (set.problem_count > 0) throw Error(problem_summary(set));
  return set;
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
