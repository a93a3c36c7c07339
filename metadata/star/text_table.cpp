#include <fmt/core.h>
#include <regex.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <memory>
#include <utility>

#include "metadata/choice/row_test.hpp"
#include "metadata/reading/readers.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

/// Splits "12@stack" or "12,dataset@file" after the number. Without a number, or with 0, it names a whole file.
/// Returns false if the number is too large.
bool read_reference(std::string_view reference, Row& row) {
  row.stack = reference;
  const char* end = reference.data() + reference.size();
  std::uint32_t number = 0;
  const auto [after, error] = std::from_chars(reference.data(), end, number);
  if (after == reference.data() || after == end) return true;
  if (*after != '@' && (*after != ',' || reference.find('@') == std::string_view::npos)) return true;
  row.stack = std::string_view(after + 1, end);
  row.image = number == 0 ? kWholeFile : number - 1;
  return error == std::errc();
}

}  // namespace

BlockName split_block_name(const std::string& name) {
  const std::size_t at = name.find('@');
  if (at == std::string::npos || io::file_identity(name) || name.find('/') < at) return {"", name};
  return {name.substr(0, at), name.substr(at + 1)};
}

std::vector<const Block*> match_blocks(const StarFile& file, const std::string& pattern) {
  std::vector<const Block*> matches;
  for (const Block& block : file.blocks()) {
    if (block.name == pattern && !block.labels.empty()) return {&block};
  }
  // Xmipp anchors the expression at the end only, and takes + literally. Without wildcards it takes the first match.
  std::string expression;
  for (const char c : pattern) expression += c == '+' || c == '{' || c == '\\' ? std::string{'\\', c} : std::string{c};
  regex_t compiled{};
  if (pattern.size() > 256 || regcomp(&compiled, (expression + "$").c_str(), REG_EXTENDED | REG_NOSUB) != 0) {
    throw Error(fmt::format("{}: {} is neither a block's name nor a regular expression", file.name(), quote(pattern)));
  }
  const std::unique_ptr<regex_t, void (*)(regex_t*)> owner(&compiled, regfree);
  std::string names;
  for (const Block& block : file.blocks()) {
    if (regexec(&compiled, block.name.c_str(), 0, nullptr, 0) == 0) matches.push_back(&block);
    if (names.size() < 300) names += (names.empty() ? "" : ", ") + quote(block.name);
  }
  if (matches.empty()) throw Error(fmt::format("{} has no block {}, only {}", file.name(), quote(pattern), names));
  if (pattern.find_first_of(".[*+") == std::string::npos) return {matches.front()};
  return matches;
}

void read_block(SetBuilder& builder, const StarFile& file, const Block& block, std::size_t rows_before,
                const Column& image, const RowReader& read) {
  const bool allows_surplus = builder.set.format->may_have_surplus_cells;
  const BlockTest test(builder.options.choice.conditions, file, block);
  const RowsRead rows = file.read_rows(block, builder.threads(), [&](int worker, Record& record) {
    Row row;
    row.info.row = static_cast<std::uint32_t>(rows_before + record.row + 1);
    row.info.line = static_cast<std::uint32_t>(record.line);
    if (record.fields.size() > block.labels.size() && !allows_surplus) {
      record.fail(fmt::format("it has {} fields, and the table has {} labels (a path with spaces needs quotes)",
                              record.fields.size(), block.labels.size()));
    }
    const bool number_fits = read_reference(record.text(image), row);
    // A row that cannot be tested is not passed over in silence.
    const bool passes = !record.problem.empty() || test.passes(record) || !record.problem.empty();
    if (!builder.chooses(row.info, passes)) return builder.pass_over(worker, row.stack);
    if (record.problem.empty() && !read(worker, record, row) && record.problem.empty())
      return builder.disable(worker, row.stack);
    if (!number_fits) record.fail(fmt::format("the image number in {} is too large", quote(record.text(image))));
    if (record.problem.empty()) return builder.accept(worker, row);
    const bool hint = allows_surplus && record.fields.size() > block.labels.size();
    builder.reject(
        worker, row.info,
        record.problem + (hint ? " (the row has more fields than labels: a path with spaces needs quotes)" : ""));
  });
  builder.how.block_lines.push_back(block.line);
  builder.how.decimal_commas = builder.how.decimal_commas || rows.decimal_commas;
  if (rows.decimal_commas) builder.notice("the table's numbers have decimal commas, which are read as points");
  if (rows.long_rows > 0 && allows_surplus) {
    builder.notice(
        fmt::format("{} rows have more fields than labels, the first on line {}: the surplus is ignored, "
                    "as in Xmipp",
                    rows.long_rows, rows.first_long_line));
  }
}

void skip_block(SetBuilder& builder, const StarFile& file, const Block& block) {
  // Not by Block::find, since a fault in this block is no reason to refuse the table.
  const auto label = std::ranges::find_if(block.labels, [](const std::string& name) {
    return lower_case(name) == "image" || lower_case(name) == "rlnimagename";
  });
  if (label == block.labels.end()) return;
  file.read_rows(block, builder.threads(), [&](int worker, Record& record) {
    Row row;
    read_reference(record.fields[label - block.labels.begin()], row);
    builder.mention(worker, row.stack);
  });
}

const Interner<Group>::Entry& group_of(SetBuilder& builder, int worker, Record& record, std::size_t block_line,
                                       std::span<const Column> columns, const std::function<Group()>& make) {
  record.scratch.assign(reinterpret_cast<const char*>(&block_line), sizeof block_line);
  for (const Column& column : columns) record.scratch.append(record.text(column)).push_back('\n');
  const auto make_with_problem = [&] {
    // A bad value is the whole group's problem, to be told once.
    std::string row_problem = std::exchange(record.problem, {});
    Group group = make();
    if (!record.problem.empty()) group.problem = record.problem;
    record.problem = std::move(row_problem);
    return group;
  };
  return builder.group(worker, record.scratch, std::ref(make_with_problem));
}

void note_unapplied_defocus(SetBuilder& builder, const Record& record, const Column& defocus) {
  if (!defocus || builder.has_unapplied_defocus.load(std::memory_order_relaxed)) return;
  // Not by Record::real, which would count this column's decimal separator.
  if (parse_real(record.text(defocus)) != 0.0) builder.has_unapplied_defocus = true;
}

void read_filament(Record& record, const Column& micrograph, const Column& tube, Row& row) {
  const double number = record.real(tube, -1, false);
  if (number < 0) return;
  // Extraction writes a stack for each micrograph, so that stands in for one that is not named.
  const std::string_view stack = row.image == kWholeFile ? std::string_view() : row.stack;
  record.scratch = micrograph ? record.text(micrograph) : stack;
  fmt::format_to(std::back_inserter(record.scratch), "\n{:010}", static_cast<std::uint32_t>(std::min(number, 4e9)));
  row.filament = record.scratch;
}

Pick PickColumns::read(const Record& record, double unit_angstrom) const {
  if (!*this) return {};
  // Not by Record::real, since a fault here is no reason to refuse the table. Whole pixels will do.
  const auto value = [&](const Column& column) {
    const std::string_view text = record.text(column);
    return parse_real(text.substr(0, text.find(',')));
  };
  const std::optional<double> x_px = value(x);
  const std::optional<double> y_px = value(y);
  if (!x_px || !y_px || std::max(std::abs(*x_px), std::abs(*y_px)) > 1e9) return {};
  return {.place = std::hash<std::string_view>{}(record.text(micrograph)) | 1U,
          .position = {static_cast<float>(*x_px), static_cast<float>(*y_px), 0},
          .unit_angstrom = static_cast<float>(unit_angstrom)};
}

void check_pose_columns(SetBuilder& builder, std::span<const Column, 5> rot_tilt_psi_x_y,
                        std::span<const std::string_view, 5> names) {
  const auto& columns = rot_tilt_psi_x_y;
  if (!columns[0] && !columns[1]) {
    return builder.table_problem(fmt::format(
        "it has no poses: the columns {} and {} are missing. Run a 3-D alignment first", names[0], names[1]));
  }
  if (!builder.set.format->may_lack_one_angle && (!columns[0] || !columns[1])) {
    return builder.table_problem(fmt::format("it has no poses: the column {} is missing", names[columns[0] ? 1 : 0]));
  }
  for (std::size_t i = 0; i < columns.size(); ++i) {
    const bool centred_images = i >= 3 && !columns[3] && !columns[4];
    if (!columns[i] && !centred_images) builder.notice(fmt::format("the table has no {}, so 0 is used", names[i]));
  }
  if (!columns[3] && !columns[4]) builder.set.conventions.emplace_back("no shifts: the images are taken as centred");
}

}  // namespace recfourier::metadata
