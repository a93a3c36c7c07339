#include "recfourier/metadata/table_copy.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <limits>
#include <map>
#include <set>
#include <utility>

#include "metadata/copy/joined_columns.hpp"
#include "metadata/copy/part.hpp"
#include "metadata/copy/places.hpp"
#include "metadata/copy/sheet_writer.hpp"
#include "metadata/reading/notes.hpp"
#include "metadata/star/loop.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::uint32_t kUnused = std::numeric_limits<std::uint32_t>::max();
constexpr std::string_view kXmippMark = "# XMIPP_STAR_1 *\n";

/// A table that has rows in the set.
struct UsedTable {
  const HowRead* how;
  std::size_t rows_before;
  bool is_xmipp;
  bool is_relion;
};

std::vector<UsedTable> used_tables(const ProjectionSet& set) {
  std::vector<UsedTable> used;
  std::size_t rows = 0;
  std::size_t index = 0;
  for (const TablePart& table : set.tables()) {
    if (index < set.how_read.size() && table.row_count > table.disabled_count + table.unselected_count) {
      const std::string_view format = table.format->name;
      used.push_back({set.how_read[index].get(), rows, format == kXmippFormat.name, format == kRelionFormat.name});
    }
    rows += table.row_count;
    ++index;
  }
  return used;
}

[[noreturn]] void refuse_to_join(const ProjectionSet& set, std::string_view reason) {
  throw Error(Subject::table,
              fmt::format("{} cannot be written as one table, since {}: take them one at a time", set.table, reason));
}

void check_tilts_can_be_joined(const ProjectionSet& set, std::span<const UsedTable> tables) {
  const HowRead& first = *tables.front().how;
  for (const UsedTable& table : tables.subspan(1)) {
    const HowRead& how = *table.how;
    if (how.has_tilts != first.has_tilts) refuse_to_join(set, "only some are of tilt series");
    if (io::file_identity(how.tomograms) != io::file_identity(first.tomograms) ||
        io::file_identity(how.trajectories) != io::file_identity(first.trajectories)) {
      refuse_to_join(set, "they have different tomograms or trajectories");
    }
  }
}

/// RELION's tables stay as they are if they fit together, and else those that have the plain layout do.
std::vector<Part> relion_parts(const ProjectionSet& set, std::span<const UsedTable> tables,
                               std::vector<std::string>& notices) {
  std::vector<Part> parts;
  for (const UsedTable& table : tables) {
    parts.push_back(table.is_relion ? open_part(*table.how, table.rows_before, true)
                                    : convert_part(*table.how, table.rows_before, notices));
  }
  if (parts.size() == 1 || have_same_columns(parts)) return parts;
  for (Part& part : parts) {
    if (has_plain_layout(part)) continue;
    if (part.how->has_tilts) refuse_to_join(set, "their columns differ");
    notices.push_back(
        fmt::format("{} is written in the layout of RELION 3.1, with only the columns that are read", part.how->path));
    part = convert_part(*part.how, part.rows_before, notices);
  }
  return parts;
}

/// The number of a row's optics group. A table with one group need not state it.
double group_number(const Record& record, int column, double absent) {
  return column < 0 ? absent : parse_real(record.fields[column]).value_or(absent);
}

/// The first of these ids for each of the set's rows, or kUnused.
std::vector<std::uint32_t> ids_by_row(const ProjectionSet& set, std::span<const std::uint32_t> ids) {
  std::vector<std::uint32_t> by_row(set.row_count, kUnused);
  for (const std::uint32_t id : ids) {
    if (std::uint32_t& own = by_row[set.rows.at(id).row - 1]; own == kUnused) own = id;
  }
  return by_row;
}

/// One call of TableCopy::write().
class Writing {
 public:
  struct Table {
    const ProjectionSet& set;
    bool is_xmipp = false;
    std::vector<Part> parts{};
    /// Of several parts together. One part's sheets each keep their own.
    std::vector<std::string> joined_particle_labels{};
    std::vector<std::string> joined_optics_labels{};
    bool needs_absolute_names = false;

    bool is_joined() const { return parts.size() > 1; }
  };

  Writing(const Table& table, io::StagedFile& file, std::span<const std::uint32_t> ids, const TableChanges& changes)
      : table_(table),
        file_(file),
        changes_(changes),
        id_by_row_(ids_by_row(table.set, ids)),
        wanted_rows_(id_by_row_.size() - std::ranges::count(id_by_row_, kUnused)) {
    number_groups();
  }

  std::size_t run() {
    for (const Part& part : table_.parts) part.check_unchanged();
    const Part& first = table_.parts.front();
    if (table_.is_xmipp) text_ = kXmippMark;
    text_ += notes().as_comments();
    if (first.file) {
      copy_file(first);
    } else {
      text_ += "\n# version 30001\n\n";
      write_optics("optics");
      text_ += "\n\n# version 30001\n\n";
      write_particles("particles", first.particles.front());
    }
    file_.append(text_);
    for (const Part& part : table_.parts) part.check_unchanged();
    if (written_rows_ != wanted_rows_) refuse_changed_table(*first.how);
    return written_rows_;
  }

 private:
  Notes notes() const {
    const HowRead& how = *table_.parts.front().how;
    const Format& format = *table_.set.format;
    Notes notes{.tomograms = absolute_name(how.tomograms), .trajectories = absolute_name(how.trajectories)};
    if (!table_.needs_absolute_names) notes.folders = roots_to_note(table_.parts, file_.path());
    if (std::ranges::count(changes_.columns, "rlnImageName", &NewColumn::label) > 0) note_other_images(notes.folders);
    if (format.dihedral_axis != kRelionFormat.dihedral_axis) notes.axes = kCryosparcFormat.name;
    if (std::ranges::all_of(table_.set.tables(), [](const TablePart& part) { return part.format->names_first_axes; })) {
      notes.axes = kCistemFormat.name;
    }
    return notes;
  }

  /// New names count from the working directory, or are those that an earlier copy had replaced.
  void note_other_images(std::vector<std::string>& folders) const {
    if (const Part& part = table_.parts.front(); part.file) {
      for (std::string& folder : read_notes(part.file->text()).folders) {
        if (std::ranges::count(folders, folder) == 0) folders.push_back(std::move(folder));
      }
    }
    if (folders.empty()) return;
    const std::string here = std::filesystem::current_path();
    std::erase(folders, here);
    folders.insert(folders.begin(), here);
  }

  /// The blocks of particles and optics are written anew, and all between them is copied.
  void copy_file(const Part& part) {
    const Source& text = part.file->text();
    const std::string head = text.excerpt(0, 256);
    // That line is written already, above the notes.
    std::uint64_t at = table_.is_xmipp && head.starts_with("# XMIPP_STAR") ? head.find('\n') + 1 : 0;
    for (const Block& block : part.file->blocks()) {
      const auto sheet = std::ranges::find(part.particles, &block, &Sheet::block);
      const bool is_optics = part.optics && part.optics->block == &block;
      if (!is_optics && sheet == part.particles.end()) continue;
      copy_bytes(text, at, block.begin);
      if (is_optics) {
        write_optics(block.name);
      } else if (!table_.is_joined() || sheet == part.particles.begin()) {
        write_particles(block.name, *sheet);
      }
      at = block.end + 1;
    }
    copy_bytes(text, at, text.size());
  }

  void copy_bytes(const Source& text, std::uint64_t at, std::uint64_t end) {
    for (; at < end; at += kWriteBytes) {
      std::string piece = text.excerpt(at, std::min<std::uint64_t>(kWriteBytes, end - at));
      std::erase(piece, '\r');
      file_.append(std::exchange(text_, at < kWriteBytes ? without_notes(piece) : std::move(piece)));
    }
  }

  SheetWriter begin_block(const std::string& name, std::span<const std::string> labels,
                          std::span<const NewColumn> columns, std::span<const std::string> dropped) {
    text_ += fmt::format("data_{}\n{}", name, table_.is_xmipp ? "" : "\n");
    return {file_, text_, table_.is_xmipp, labels, columns, dropped};
  }

  std::optional<std::uint32_t> id_of(const Sheet& sheet, const Record& record) const {
    const std::uint32_t id = id_by_row_.at(sheet.rows_before + record.row);
    return id == kUnused ? std::nullopt : std::optional(id);
  }

  /// `own` is the sheet that stood here. Several tables all go into one block.
  void write_particles(const std::string& name, const Sheet& own) {
    const Part& first = table_.parts.front();
    std::vector<NewColumn> columns = changes_.columns;
    if (!first.how->particle_names.empty()) {
      columns.push_back({"rlnTomoParticleName", [this](const TableRow& row) { return particle_name(row.id); }});
    }
    SheetWriter writer =
        begin_block(name, table_.is_joined() ? table_.joined_particle_labels : own.labels, columns, changes_.dropped);
    for (const Part& part : table_.parts) {
      for (const Sheet& sheet : part.particles) {
        if (!table_.is_joined() && &sheet != &own) continue;
        const auto checked_id = [&](const Record& record) {
          const std::optional<std::uint32_t> id = id_of(sheet, record);
          if (id && part.file && (table_.set.rows[*id].line != record.line || !record.problem.empty())) {
            refuse_changed_table(*part.how);
          }
          return id;
        };
        written_rows_ += writer.add(sheet, checked_id, repairs(part), part.file && part.how->decimal_commas);
      }
    }
  }

  std::string particle_name(std::uint32_t id) const {
    const std::size_t row = table_.set.rows[id].row - 1;
    const Part& part = *(std::ranges::upper_bound(table_.parts, row, {}, &Part::rows_before) - 1);
    return part.how->particle_names.at(row - part.rows_before);
  }

  void write_optics(const std::string& name) {
    const Sheet& first = table_.parts.front().optics.value();
    SheetWriter writer =
        begin_block(name, table_.is_joined() ? table_.joined_optics_labels : first.labels, changes_.optics, {});
    for (const Part& part : table_.parts) {
      const Sheet& sheet = part.optics.value();
      const int column = find_label(sheet.labels, "rlnOpticsGroup");
      const std::map<double, std::uint32_t> ids = changes_.optics.empty() ? decltype(ids){} : first_ids_by_group(part);
      const auto group_id = [&](const Record& record) -> std::optional<std::uint32_t> {
        if (changes_.optics.empty()) return 0;
        auto found = ids.find(group_number(record, column, static_cast<double>(record.row + 1)));
        if (found == ids.end()) found = ids.find(kOnlyGroup);
        return found == ids.end() ? std::nullopt : std::optional(found->second);
      };
      writer.add(sheet, group_id, repairs(part), part.file && part.how->decimal_commas);
    }
  }

  std::map<double, std::uint32_t> first_ids_by_group(const Part& part) const {
    std::map<double, std::uint32_t> ids;
    for (const Sheet& sheet : part.particles) {
      const int column = find_label(sheet.labels, "rlnOpticsGroup");
      sheet.visit_rows([&](const Record& record) {
        if (const auto id = id_of(sheet, record)) ids.try_emplace(group_number(record, column, kOnlyGroup), *id);
      });
    }
    return ids;
  }

  /// The optics groups of joined tables stay apart, and RELION wants them to count from 1.
  void number_groups() {
    for (const Part& part : table_.parts) {
      if (!table_.is_joined() || !part.optics) continue;
      const int column = find_label(part.optics->labels, "rlnOpticsGroup");
      part.optics->visit_rows([&](const Record& record) {
        const std::size_t number = group_numbers_.size() + 1;
        group_numbers_.try_emplace({&part, group_number(record, column, 0)}, number);
      });
    }
  }

  /// For joined tables, whose numbers and names would otherwise meet.
  std::vector<Repair> repairs(const Part& part) {
    if (!table_.is_joined()) return {};
    using Cell = std::optional<std::string>;
    const std::string suffix = fmt::format("_table{}", &part - table_.parts.data() + 1);
    std::vector<Repair> all;
    if (part.optics) {
      all.push_back({"rlnOpticsGroup", [this, &part](std::string_view old) -> Cell {
                       return std::to_string(group_numbers_.at({&part, parse_real(old).value_or(0)}));
                     }});
      all.push_back({"rlnOpticsGroupName", [this, suffix](std::string_view old) -> Cell {
                       return group_names_.emplace(old).second ? Cell() : std::string(old) + suffix;
                     }});
    }
    if (part.how->has_tilts && part.how->tomograms.empty()) {  // In a flat table this names the particle.
      all.push_back({"rlnGroupName", [suffix](std::string_view old) -> Cell { return std::string(old) + suffix; }});
    }
    if (table_.needs_absolute_names) {
      const AbsoluteNames names(part.files);
      for (const char* label : {"rlnImageName", "image", "ctfModel", "rlnMtfFileName"}) all.push_back({label, names});
    }
    return all;
  }

  static constexpr double kOnlyGroup = std::numeric_limits<double>::lowest();

  const Table& table_;
  io::StagedFile& file_;
  const TableChanges& changes_;
  std::vector<std::uint32_t> id_by_row_;
  std::size_t wanted_rows_;
  std::size_t written_rows_ = 0;
  std::map<std::pair<const Part*, double>, std::size_t> group_numbers_;
  std::set<std::string> group_names_;
  std::string text_;
};

}  // namespace

struct TableCopy::State : Writing::Table {
  std::vector<std::string> notices{};
};

TableCopy::TableCopy(const ProjectionSet& set, TableLayout layout) {
  const std::vector<UsedTable> tables = used_tables(set);
  if (tables.empty() || set.problem_count > 0) throw Error(Subject::table, set.table + " has no rows to write");
  check_tilts_can_be_joined(set, tables);
  State state{{set, layout == TableLayout::as_given && copy_extension(set) == "xmd"}};
  if (state.is_xmipp) {
    for (const UsedTable& table : tables) state.parts.push_back(open_part(*table.how, table.rows_before, false));
  } else {
    state.parts = relion_parts(set, tables, state.notices);
  }
  if (state.is_joined()) {
    if (state.is_xmipp) check_xmipp_columns_agree(state.parts);
    std::vector<const Sheet*> particles;
    std::vector<const Sheet*> optics;
    for (const Part& part : state.parts) {
      for (const Sheet& sheet : part.particles) particles.push_back(&sheet);
      if (part.optics) optics.push_back(&*part.optics);
    }
    state.joined_particle_labels = joined_labels(particles, state.notices);
    state.joined_optics_labels = joined_labels(optics, state.notices);
    state.needs_absolute_names = have_different_roots(state.parts);
  }
  state_ = std::make_unique<const State>(std::move(state));
}

TableCopy::TableCopy(TableCopy&&) noexcept = default;
TableCopy::~TableCopy() = default;

std::string_view TableCopy::extension() const { return state_->is_xmipp ? "xmd" : "star"; }

bool TableCopy::has_column(std::string_view label) const {
  if (state_->is_joined()) return find_label(state_->joined_particle_labels, label) >= 0;
  return state_->parts.front().particles.front().has(label);
}

const std::vector<std::string>& TableCopy::notices() const { return state_->notices; }

const std::string& TableCopy::tomograms() const { return state_->parts.front().how->tomograms; }

void TableCopy::visit(std::span<const std::uint32_t> ids, const std::function<void(const TableRow&)>& visitor) const {
  const std::vector<std::uint32_t> by_row = ids_by_row(state_->set, ids);
  for (const Part& part : state_->parts) {
    part.check_unchanged();
    for (const Sheet& sheet : part.particles) {
      sheet.visit_rows([&](const Record& record) {
        const std::uint32_t id = by_row.at(sheet.rows_before + record.row);
        if (id != kUnused) visitor({id, sheet.labels, record.fields});
      });
    }
  }
}

std::size_t TableCopy::write(io::StagedFile& file, std::span<const std::uint32_t> ids,
                             const TableChanges& changes) const {
  return Writing(*state_, file, ids, changes).run();
}

std::string_view copy_extension(const ProjectionSet& set) {
  return std::ranges::all_of(used_tables(set), &UsedTable::is_xmipp) ? "xmd" : "star";
}

}  // namespace recfourier::metadata
