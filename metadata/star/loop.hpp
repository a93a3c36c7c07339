#pragma once

#include <array>
#include <charconv>
#include <cstddef>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <type_traits>
#include <utility>
#include <vector>

#include "recfourier/metadata/table_writer.hpp"

namespace recfourier::metadata {

/// The shortest text that reads back as the same value. A real always has a point or an exponent, since readers such
/// as emtable take a column's type from its first row.
template <class Number>
void append_number(std::string& text, Number value) {
  std::array<char, 32> digits{};
  const std::string_view number(digits.data(), std::to_chars(digits.begin(), digits.end(), value).ptr);
  text += number;
  if (std::is_floating_point_v<Number> && number.find_first_not_of("-0123456789") == std::string_view::npos)
    text += ".0";
}

/// Puts a cell in quotes if it would not be read back without them. Throws Error for one that no quotes can hold.
void append_cell(std::string& text, std::string_view cell, char usual_quote = '"');

/// Text is gathered up to this size before it is written.
inline constexpr std::size_t kWriteBytes = 1U << 20U;

/// "loop_" and a line for each label, which RELION's tables number.
std::string loop_head(std::span<const std::string> labels, bool number_labels);

/// One loop, described by a label and a function of the row for each column.
class Loop {
 public:
  template <class Value>
  void add(std::string_view label, const Value& value) {
    add_text(label, [value](std::string& text, std::size_t row) { append_number(text, value(row)); });
  }
  void add_text(std::string_view label, std::function<void(std::string&, std::size_t)> append);
  void add(std::span<const ExtraColumn> more);

  const std::vector<std::string>& labels() const { return labels_; }
  /// A whole line.
  void append_row(std::string& text, std::size_t row) const;
  /// `text` goes first.
  void write(io::StagedFile& file, std::string text, std::size_t row_count, bool number_labels) const;

 private:
  std::vector<std::string> labels_;
  std::vector<std::function<void(std::string&, std::size_t)>> cells_;
};

// The two loops of write_relion_table(), which refer to their arguments. `name` is for messages.
Loop relion_optics(const ProjectionSet& set, std::span<const std::string> mtf_files = {});
Loop relion_particles(const std::string& name, const ProjectionSet& set, std::span<const std::string> mtf_files = {});

}  // namespace recfourier::metadata
