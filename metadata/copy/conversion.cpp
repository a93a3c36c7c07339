// A table of another format in RELION's layout.

#include <fmt/core.h>

#include <algorithm>
#include <utility>

#include "metadata/copy/part.hpp"
#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/reading/readers.hpp"
#include "metadata/star/loop.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

ProjectionSet read_with(const HowRead& how, ReadOptions options) {
  options.need_micrographs = options.may_lack_stacks = true;
  options.need_halves = options.need_classes = false;
  options.recentring.reset();
  options.stand_in.reset();
  options.allowed.add("all");  // The set was judged already, and no row may go.
  ProjectionSet set;
  set.table = how.path;
  read_table(set, Source(how.path, options.memory_files), how.block_pattern, options);
  if (set.how_read.front()->stamp != how.stamp) refuse_changed_table(how);
  if (how.particles_are_light && set.problem_count == 0) take_particles_as_light(set);
  set.has_ctf = set.has_ctf && set.ctf != CtfMode::none;
  return set;
}

/// A run may have left out the CTF or the weights, or moved the shifts. The copy has what the table states.
ProjectionSet read_stated_values(const HowRead& how, std::vector<std::string>& notices) {
  ReadOptions everything = how.options;
  everything.ctf = CtfMode::from_table;
  everything.use_weights = true;
  ProjectionSet set = read_with(how, everything);
  if (set.problem_count == 0) return set;
  notices.push_back(fmt::format("only the values of {} that were used are written: {}", how.path, set.problems.at(0)));
  set = read_with(how, how.options);
  if (set.problem_count > 0) throw Error(Subject::table, problem_summary(set));
  return set;
}

/// By row. Empty unless the table is cryoSPARC's.
std::vector<std::uint64_t> read_uids(const HowRead& how) {
  const Source source(how.path, how.options.memory_files);
  if (!CsFile::recognizes(source)) return {};
  const CsFile file(
      source, [](std::string_view field) { return field == "uid"; }, std::max(how.options.threads, 1));
  const CsColumn* column = file.find("uid");
  std::vector<std::uint64_t> uids(column != nullptr && column->is_number() ? file.row_count() : 0);
  for (std::size_t row = 0; row < uids.size(); ++row) uids[row] = column->bits(row);
  return uids;
}

void refuse_what_has_no_column(const ProjectionSet& set) {
  const auto refuse_if = [&](bool holds, std::string_view reason) {
    if (holds) throw Error(Subject::table, fmt::format("{} cannot be written for RELION: {}", set.table, reason));
  };
  refuse_if(set.pixel_source == PixelSource::none, "it has no pixel size, so give --sampling");
  refuse_if(std::ranges::any_of(set.optics, [](const Optics& optics) { return optics.box_px == 0; }),
            "only its stacks know the box, and they were not found");
  for (const io::Stack& stack : set.stacks) {
    refuse_if(stack.axis_order != io::Stack{}.axis_order, stack.path + " has its axes in another order");
    refuse_if(stack.negated_from && !set.has_ctf, "its particles are dark, which only the sign of a CTF can state");
  }
}

/// RELION reads the images as they are stored, so the CTF takes their sign.
void move_contrast_to_ctf(ProjectionSet& set, std::vector<std::string>& notices) {
  if (std::ranges::none_of(set.stacks, [](const io::Stack& stack) { return stack.negated_from.has_value(); })) return;
  for (Particle& particle : set.particles) {
    if (set.stacks[set.images[particle.id].stack].negated_from) particle.ctf.scale = -particle.ctf.scale;
  }
  notices.push_back(fmt::format("the dark particles of {} are written with a negative rlnCtfScalefactor", set.table));
}

/// This program reads the new table as it read the old, by its Notes. RELION does not.
void notice_foreign_conventions(const ProjectionSet& set, std::vector<std::string>& notices) {
  const auto has_odd_terms = [](const Optics& optics) {
    return optics.beam_tilt_mrad != Optics{}.beam_tilt_mrad || !optics.odd_zernike_rad.empty();
  };
  if (set.format->confirms_odd_sign == kRelionFormat.confirms_odd_sign ||
      std::ranges::none_of(set.optics, has_odd_terms))
    return;
  notices.push_back(fmt::format(
      "the beam tilt and trefoil of {} are written with a sign that may not be RELION's: fit them again there",
      set.table));
}

/// Names the stacks as RELION needs it, which takes any other MRC file than a .mrcs for a volume.
std::vector<NamedFile> name_stacks(ProjectionSet& set) {
  std::vector<NamedFile> files;
  for (io::Stack& stack : set.stacks) {
    const std::string path = stack.path;
    if (stack.file_format == io::FileFormat::mrc && !path.ends_with(".mrcs") && !path.ends_with(":mrcs")) {
      stack.path += ":mrcs";
    }
    if (stack.box_px > 0)
      files.push_back({(stack.dataset.empty() ? "" : stack.dataset + "@") + stack.path, path, path});
  }
  return files;
}

void add_places(Loop& loop, const ProjectionSet& set) {
  if (set.how_read.front()->names_micrographs) {
    loop.add_text("rlnMicrographName", [&set](std::string& text, std::size_t i) {
      append_cell(text, set.micrographs[set.micrograph_of[i]]);
    });
  }
  if (!set.picks.empty()) {
    loop.add("rlnCoordinateX", [&set](std::size_t i) { return set.picks[set.rows[i].row - 1].position[0]; });
    loop.add("rlnCoordinateY", [&set](std::size_t i) { return set.picks[set.rows[i].row - 1].position[1]; });
  }
  if (std::ranges::all_of(set.rows, [](const RowInfo& row) { return row.filament > 0; })) {
    loop.add("rlnHelicalTubeID", [&set](std::size_t i) { return set.rows[i].filament; });
  }
}

/// `row_of` gives a position's Record::row.
Sheet sheet_of(Loop loop, std::size_t count, std::function<std::size_t(std::size_t)> row_of) {
  std::vector<std::string> labels = loop.labels();
  return {std::move(labels), [loop = std::move(loop), count, row_of = std::move(row_of)](const Sheet::Visit& visit) {
            Record record;
            for (std::size_t i = 0; i < count; ++i) {
              record.scratch.clear();
              loop.append_row(record.scratch, i);
              split_fields(record.whole_line = record.scratch, record.fields);
              record.row = row_of(i);
              visit(record);
            }
          }};
}

}  // namespace

Part convert_part(const HowRead& how, std::size_t rows_before, std::vector<std::string>& notices) {
  std::vector<std::uint64_t> uids = read_uids(how);
  const auto set = std::make_shared<ProjectionSet>(read_stated_values(how, notices));
  refuse_what_has_no_column(*set);
  move_contrast_to_ctf(*set, notices);
  notice_foreign_conventions(*set, notices);
  set->has_weights = std::ranges::any_of(set->particles, [](const Particle& row) { return row.weight != 1; });
  if (set->has_weights) {
    notices.push_back(fmt::format("the weights of {} are written as rlnParticleFigureOfMerit, which {}", set->table,
                                  set->format == &kCistemFormat ? "relion_reconstruct applies only with --fom_weighting"
                                                                : "only --weight applies"));
  }
  Part part{.how = &how, .rows_before = rows_before, .files = name_stacks(*set)};
  Loop loop = relion_particles(how.path + " for RELION", *set);
  add_places(loop, *set);
  // This function keeps the set, to which the loops refer.
  const auto row_of = [set](std::size_t i) -> std::size_t { return set->rows[i].row - 1; };
  if (!uids.empty()) loop.add("uid", [row_of, uids = std::move(uids)](std::size_t i) { return uids.at(row_of(i)); });
  part.particles.push_back(sheet_of(std::move(loop), set->particles.size(), row_of));
  part.particles.back().rows_before = rows_before;
  part.optics = sheet_of(relion_optics(*set), set->optics.size(), std::identity{});
  return part;
}

}  // namespace recfourier::metadata
