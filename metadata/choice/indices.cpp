#include <fmt/core.h>

#include <algorithm>
#include <charconv>
#include <cmath>

#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/star/record.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::string_view kNoIndex = "is not a row's number, which is whole and counts from 0";

/// Until the whole file is read, nobody knows whether its numbers are rows or a mask.
struct Numbers : Indices {
  std::vector<bool> as_mask{};
};

/// Returns false if the value is no index.
bool add(Numbers& indices, double value) {
  if (!(value >= 0 && value < kMaxRows) || value != std::floor(value)) return false;
  const auto row = static_cast<std::size_t>(value);
  if (row >= indices.listed.size()) indices.listed.resize(row + 1);
  if (indices.listed[row]) ++indices.repeats;
  indices.listed[row] = true;
  indices.as_mask.push_back(row != 0);
  return true;
}

void read_array(const Source& source, Numbers& indices) {
  const CsColumn values = read_npy_numbers(source);
  const std::size_t count = values.bytes.size() / values.value_bytes;
  indices.is_mask = values.kind == 'b';
  for (std::size_t i = 0; i < count; ++i) {
    if (indices.is_mask) {
      indices.listed.push_back(values.bits(i) != 0);
    } else if (!add(indices, values.real(i))) {
      throw Error(fmt::format("{}, element {}: {} {}", source.name(), i, values.real(i), kNoIndex));
    }
  }
}

/// One number on each line, all on one line, or a list in brackets.
void read_text(const Source& source, Numbers& indices) {
  const std::string text = source.excerpt(0, source.size());
  if (text.starts_with('\x80') || text.starts_with("PK\x03") || text.find('\0') != std::string::npos) {
    throw Error(source.name() + " is neither text nor an .npy file. If it is a pickle, save it with numpy.save");
  }
  constexpr std::string_view kSeparators = " \t\r,;[]\"";
  bool bracketed = false;
  std::size_t filled_lines = 0;
  std::size_t crowded_line = 0;
  std::size_t line_number = 0;
  for (std::string_view rest = text; !rest.empty();) {
    std::string_view line = rest.substr(0, rest.find('\n'));
    rest.remove_prefix(std::min(rest.size(), line.size() + 1));
    ++line_number;
    // A long file has nothing but such lines, and should not slow the reading of its table.
    if (line.ends_with('\r')) line.remove_suffix(1);
    std::uint32_t row = 0;
    if (const auto [end, error] = std::from_chars(line.data(), line.data() + line.size(), row);
        error == std::errc() && end == line.data() + line.size() && add(indices, row)) {
      ++filled_lines;
      continue;
    }
    // A spreadsheet's #REF! or #N/A is no comment.
    if (!line.starts_with("#N/A") && line.find_first_of("!? ") == line.find(' ')) line = line.substr(0, line.find('#'));
    bracketed = bracketed || line.find('[') != std::string_view::npos;
    int count = 0;
    for (std::size_t at = line.find_first_not_of(kSeparators); at != std::string_view::npos;) {
      const std::size_t end = line.find_first_of(kSeparators, at);
      const std::string_view word = line.substr(at, end - at);
      if (!add(indices, parse_real(word).value_or(-1))) {
        throw Error(fmt::format("{}, line {}: {} {}", source.name(), line_number, quote(word), kNoIndex));
      }
      if (++count == 1) ++filled_lines;
      at = line.find_first_not_of(kSeparators, end);
    }
    if (count > 1 && crowded_line == 0) crowded_line = line_number;
  }
  // A second column, or a thousands separator, would otherwise pass for more indices.
  if (crowded_line > 0 && filled_lines > 1 && !bracketed) {
    throw Error(fmt::format("{}, line {}: it has several numbers. Give one on each line, or all on one line",
                            source.name(), crowded_line));
  }
}

}  // namespace

Indices read_indices(const std::string& path, const MemoryFiles& memory) {
  Numbers indices{{.file = path}};
  Source source(path, memory);
  if (CsFile::recognizes(source)) {
    read_array(source, indices);
  } else {
    read_text(std::move(source).as_text(), indices);
  }
  const std::size_t count = indices.as_mask.size();
  if (count > 2 && indices.listed.size() <= 2) {
    indices.listed = std::move(indices.as_mask);
    indices.is_mask = true;
    indices.repeats = 0;
  } else if (2 * indices.repeats > count) {
    throw Error(fmt::format(
        "{} has only {} different values among its {}, so it holds a label for each row and no "
        "indices: give the numbers of the rows that you want, or a 1 for each of them and a 0 for the others",
        path, count - indices.repeats, count));
  }
  if (std::ranges::find(indices.listed, true) == indices.listed.end()) throw Error(path + " lists no row");
  return std::move(static_cast<Indices&>(indices));
}

}  // namespace recfourier::metadata
