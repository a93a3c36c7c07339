#include "metadata/copy/sheet_writer.hpp"

#include <algorithm>
#include <utility>

#include "metadata/copy/joined_columns.hpp"
#include "metadata/star/loop.hpp"

namespace recfourier::metadata {
namespace {

/// A cell with the quotes that it has in `line`. Nothing if it lies elsewhere.
std::optional<std::string_view> as_written(std::string_view cell, std::string_view line) {
  const std::less<> before;
  if (before(cell.data(), line.data()) || !before(cell.data(), line.data() + line.size())) return std::nullopt;
  const auto at = static_cast<std::size_t>(cell.data() - line.data());
  // White space goes before any other field.
  const bool has_quotes = at > 0 && (line[at - 1] == '"' || line[at - 1] == '\'');
  return has_quotes ? line.substr(at - 1, cell.size() + 2) : cell;
}

std::optional<std::string> with_decimal_point(std::string_view cell) {
  const std::size_t comma = cell.find(',');
  if (comma == std::string_view::npos) return std::nullopt;
  std::string number(cell);
  number[comma] = '.';
  return parse_real(number) ? std::optional(number) : std::nullopt;
}

}  // namespace

std::string_view TableRow::cell(std::string_view label) const {
  const int place = find_label(labels, label);
  return place < 0 ? std::string_view() : cells[place];
}

SheetWriter::SheetWriter(io::StagedFile& file, std::string& text, bool is_xmipp, std::span<const std::string> labels,
                         std::span<const NewColumn> columns, std::span<const std::string> dropped)
    : file_(file), text_(text), quote_(is_xmipp ? '\'' : '"'), labels_(labels) {
  std::vector<std::string> written;
  for (std::size_t i = 0; i < labels.size(); ++i) {
    if (find_label(dropped, labels[i]) >= 0) continue;
    written.push_back(labels[i]);
    outputs_.push_back({.source = static_cast<int>(i)});
  }
  for (const NewColumn& column : columns) {
    if (find_label(written, column.label) < 0) {
      written.push_back(column.label);
      outputs_.emplace_back();
    }
    outputs_[find_label(written, column.label)].column = &column;
  }
  text_ += loop_head(written, !is_xmipp);
}

std::size_t SheetWriter::add(const Sheet& sheet,
                             const std::function<std::optional<std::uint32_t>(const Record&)>& id_of,
                             std::span<const Repair> repairs, bool decimal_commas) {
  std::vector<Filler> sources;
  for (std::size_t i = 0; i < labels_.size(); ++i) {
    // By position first, since a label that nobody reads may be there twice.
    const bool is_in_place = i < sheet.labels.size() && sheet.labels[i] == labels_[i];
    const int place = is_in_place ? static_cast<int>(i) : find_label(sheet.labels, labels_[i]);
    sources.push_back(place >= 0 ? Filler{.copied = place} : filler(sheet, labels_[i]));
  }
  std::vector<std::pair<int, const Repair*>> needed_repairs;
  for (const Repair& repair : repairs) {
    if (const int place = find_label(labels_, repair.label); place >= 0) needed_repairs.emplace_back(place, &repair);
  }

  std::vector<std::string_view> cells(labels_.size());
  std::vector<std::string> repaired(labels_.size());
  const auto replace = [&](std::size_t place, std::optional<std::string> cell) {
    if (cell) cells[place] = repaired[place] = std::move(*cell);
  };
  std::size_t count = 0;
  sheet.visit_rows([&](const Record& record) {
    const std::optional<std::uint32_t> id = id_of(record);
    if (!id) return;
    for (std::size_t i = 0; i < cells.size(); ++i) cells[i] = sources[i].cell(record);
    for (std::size_t i = 0; decimal_commas && i < cells.size(); ++i) replace(i, with_decimal_point(cells[i]));
    for (const auto& [place, repair] : needed_repairs) replace(place, repair->cell(cells[place]));
    append_row({*id, labels_, cells}, record.whole_line);
    ++count;
  });
  return count;
}

void SheetWriter::append_row(const TableRow& row, std::string_view line) {
  for (const Output& output : outputs_) {
    if (output.column != nullptr) {
      append_cell(text_, output.column->cell(row), quote_);
    } else if (const auto cell = as_written(row.cells[output.source], line)) {
      text_ += *cell;
    } else {
      append_cell(text_, row.cells[output.source], quote_);
    }
    text_ += ' ';
  }
  text_.back() = '\n';
  if (text_.size() <= kWriteBytes) return;
  file_.append(text_);
  text_.clear();
}

}  // namespace recfourier::metadata
