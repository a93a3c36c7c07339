#pragma once

#include <cstdint>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

namespace recfourier::metadata {

/// Splits a line at white space. A field may be in quotes or square brackets, and one that starts with # begins
/// a comment. Returns false if a quote is not closed.
bool split_fields(std::string_view line, std::vector<std::string_view>& fields);

/// A finite number that covers the whole text, whatever the locale is.
std::optional<double> parse_real(std::string_view text);

/// A label's place in a block.
struct Column {
  int index = -1;
  std::string_view label{};  ///< As the file spells it.
  explicit operator bool() const { return index >= 0; }
};

/// Which decimal separators a block's numbers have shown, since "1,250" alone could be either of two numbers.
struct Separators {
  bool point = false;
  bool sure_comma = false;  ///< A comma that cannot separate thousands.
  std::string first_comma{};
  std::size_t first_comma_line = 0;
};

/// One row of a text table. A bad value does not throw, since a table can have millions: the first is remembered.
class Record {
 public:
  std::vector<std::string_view> fields;
  std::string_view whole_line;  ///< In which the fields lie. Empty in a block that is not a loop.
  std::size_t row = 0;          ///< In its block, from 0.
  std::size_t line = 0;
  std::string problem;
  Separators separators;
  std::string scratch;  ///< For a reader to reuse, so that a row allocates nothing.

  std::string_view text(const Column& column) const { return column ? fields[column.index] : std::string_view(); }
  /// `absent` if there is no such column, or if the value is bad, which is a problem only when it is `needed`.
  double real(const Column& column, double absent, bool needed = true) {
    return column ? read_real(column, absent, needed) : absent;
  }
  /// A number, or the word true or false.
  double flag(const Column& column, double absent);
  /// A list such as [1,2,3].
  std::vector<double> reals(const Column& column);
  /// A half or class: a whole number from 1, or else 0.
  std::uint32_t ordinal(const Column& column);

  void fail(std::string message) {
    if (problem.empty()) problem = std::move(message);
  }

 private:
  double read_real(const Column& column, double absent, bool needed);
  std::optional<double> read_decimal_comma(const Column& column);
};

}  // namespace recfourier::metadata
