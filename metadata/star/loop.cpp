#include "metadata/star/loop.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "metadata/reading/source.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier::metadata {

void append_cell(std::string& text, std::string_view cell, char usual_quote) {
  const bool has_blank = std::ranges::any_of(cell, [](unsigned char c) { return c <= ' '; });
  if (!cell.empty() && !has_blank && std::string_view("'\"#_;").find(cell[0]) == std::string_view::npos) {
    text += cell;
    return;
  }
  const auto has = [cell](char c) { return cell.find(c) != std::string_view::npos; };
  const char other_quote = usual_quote == '"' ? '\'' : '"';
  const char mark = has(usual_quote) ? other_quote : usual_quote;
  if (has('\n') || has('\r') || has(mark)) {
    throw Error("a table cannot hold " + quote(cell) + ", which has a line break or both kinds of quote");
  }
  (text += mark).append(cell) += mark;
}

std::string loop_head(std::span<const std::string> labels, bool number_labels) {
  std::string text = "loop_\n";
  for (std::size_t i = 0; i < labels.size(); ++i) {
    text += fmt::format("_{}{}\n", labels[i], number_labels ? fmt::format(" #{}", i + 1) : "");
  }
  return text;
}

void Loop::add_text(std::string_view label, std::function<void(std::string&, std::size_t)> append) {
  labels_.emplace_back(label);
  cells_.push_back(std::move(append));
}

void Loop::add(std::span<const ExtraColumn> more) {
  for (const ExtraColumn& column : more) {
    add_text(column.label, [&column](std::string& text, std::size_t row) { text += column.cell(row); });
  }
}

void Loop::append_row(std::string& text, std::size_t row) const {
  for (const auto& append : cells_) {
    append(text, row);
    text += ' ';
  }
  text.back() = '\n';
}

void Loop::write(io::StagedFile& file, std::string text, std::size_t row_count, bool number_labels) const {
  text += loop_head(labels_, number_labels);
  for (std::size_t row = 0; row < row_count; ++row) {
    append_row(text, row);
    if (text.size() > kWriteBytes) file.append(std::exchange(text, {}));
  }
  file.append(text);
}

}  // namespace recfourier::metadata
