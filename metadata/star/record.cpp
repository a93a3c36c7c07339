#include "metadata/star/record.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <bit>
#include <charconv>
#include <cmath>
#include <cstring>
#include <limits>

#ifdef __SSE2__
#include <emmintrin.h>
#endif

#include "metadata/reading/source.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::metadata {
namespace {

constexpr std::size_t kMaskBytes = 64;

bool is_blank(char c) { return static_cast<unsigned char>(c) <= ' '; }

/// A bit for each of kMaskBytes characters that is not white space.
std::uint64_t field_mask(const char* text) {
  std::uint64_t mask = 0;
#ifdef __SSE2__
  for (std::size_t at = 0; at < kMaskBytes; at += 16) {
    const __m128i bytes = _mm_loadu_si128(reinterpret_cast<const __m128i*>(text + at));
    const __m128i above_blank = _mm_cmpeq_epi8(_mm_max_epu8(bytes, _mm_set1_epi8(' ' + 1)), bytes);
    mask |= static_cast<std::uint64_t>(_mm_movemask_epi8(above_blank)) << at;
  }
#else
  for (std::size_t at = 0; at < kMaskBytes; ++at) mask |= std::uint64_t{!is_blank(text[at])} << at;
#endif
  return mask;
}

/// Splitting is most of the time that a large table takes, so the usual line is split without a branch for each
/// character. Returns false for a line with a quote, bracket or comment.
bool split_plain(std::string_view line, std::vector<std::string_view>& fields) {
  std::array<char, kMaskBytes> tail{};
  const char* start = nullptr;
  for (std::size_t at = 0; at <= line.size(); at += kMaskBytes) {
    const char* text = line.data() + at;
    const bool whole = line.size() - at >= kMaskBytes;
    if (!whole) std::copy_n(text, line.size() - at, tail.data());
    const std::uint64_t mask = field_mask(whole ? text : tail.data());
    for (std::uint64_t edges = mask ^ (mask << 1U | (start != nullptr ? 1U : 0U)); edges != 0; edges &= edges - 1) {
      const char* edge = text + std::countr_zero(edges);
      if (start != nullptr) {
        fields.emplace_back(start, edge - start);
        start = nullptr;
      } else {
        if (*edge == '\'' || *edge == '"' || *edge == '#' || *edge == '[') return false;
        start = edge;
      }
    }
  }
  return true;
}

/// The first `closer` after `from` that ends a field.
std::size_t find_closer(std::string_view line, std::size_t from, char closer) {
  std::size_t at = line.find(closer, from + 1);
  while (at < line.size() - 1 && !is_blank(line[at + 1])) at = line.find(closer, at + 1);
  return at;
}

/// The usual spelling, such as -12.345678, several times faster than from_chars and with the same result: up to 15
/// digits and their power of ten are exact in a double, so the division rounds only once.
bool parse_short_decimal(std::string_view text, double& value, bool& has_point) {
  static constexpr std::array kPowers{1e0, 1e1, 1e2, 1e3, 1e4, 1e5, 1e6, 1e7, 1e8, 1e9, 1e10, 1e11, 1e12, 1e13, 1e14};
  if (text.empty() || text.size() > kPowers.size()) return false;
  const char* end = text.data() + text.size();
  const bool negative = text[0] == '-';
  const char* const first = text.data() + (negative ? 1 : 0);
  std::int64_t digits = 0;
  const auto take_digits = [&](const char* at) {
    for (; at != end && static_cast<unsigned char>(*at - '0') < 10; ++at) digits = 10 * digits + (*at - '0');
    return at;
  };
  const char* const point = take_digits(first);
  if (point == first || (point != end && (*point != '.' || take_digits(point + 1) != end))) return false;
  has_point = has_point || point != end;
  value = (negative ? -1.0 : 1.0) * static_cast<double>(digits) / kPowers[point == end ? 0 : end - point - 1];
  return true;
}

}  // namespace

bool split_fields(std::string_view line, std::vector<std::string_view>& fields) {
  fields.clear();
  if (split_plain(line, fields)) return true;
  fields.clear();
  bool brackets_close = true;
  for (std::size_t at = 0; at < line.size(); ++at) {
    const char first = line[at];
    if (is_blank(first)) continue;
    if (first == '#') break;
    std::size_t end = at;
    if (first == '\'' || first == '"') {
      end = find_closer(line, at, first);
      if (end == std::string_view::npos) return false;
      fields.push_back(line.substr(at + 1, end - at - 1));
    } else {
      if (first == '[' && brackets_close) {
        brackets_close = line.find(']', at) != std::string_view::npos;
        if (brackets_close) end = line.find(']', at);
      }
      while (end < line.size() && !is_blank(line[end])) ++end;
      fields.push_back(line.substr(at, end - at));
    }
    at = end;
  }
  return true;
}

std::optional<double> parse_real(std::string_view text) {
  if (text.size() > 1 && text[0] == '+' && text[1] != '-') text.remove_prefix(1);
  double value = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), value);
  if (error != std::errc() || end != text.data() + text.size()) return std::nullopt;
  if (!(std::abs(value) <= std::numeric_limits<float>::max())) return std::nullopt;
  return value;
}

double Record::read_real(const Column& column, double absent, bool needed) {
  const std::string_view field = fields[column.index];
  if (double value = 0; parse_short_decimal(field, value, separators.point)) return value;
  if (const std::optional<double> value = parse_real(field)) {
    if (!separators.point) separators.point = field.find('.') != std::string_view::npos;
    return *value;
  }
  if (const std::optional<double> value = read_decimal_comma(column)) return *value;
  if (needed && problem.empty())
    fail(fmt::format("{} is {}, which is not a finite number", column.label, quote(field)));
  return absent;
}

std::optional<double> Record::read_decimal_comma(const Column& column) {
  const std::string_view field = fields[column.index];
  const std::size_t comma = field.find(',');
  if (comma == std::string_view::npos || comma + 1 == field.size()) return std::nullopt;
  std::string with_point(field);
  with_point[comma] = '.';
  const std::optional<double> value = parse_real(with_point);
  if (!value) return std::nullopt;
  if (field.size() - comma != 4 || std::abs(*value) < 1 || std::abs(*value) >= 1000) separators.sure_comma = true;
  if (separators.first_comma.empty()) {
    separators.first_comma = fmt::format("{} is {}", column.label, quote(field));
    separators.first_comma_line = line;
  }
  return value;
}

double Record::flag(const Column& column, double absent) {
  if (text(column).size() == 4 && lower_case(text(column)) == "true") return 1;
  if (text(column).size() == 5 && lower_case(text(column)) == "false") return 0;
  return std::trunc(real(column, absent));
}

std::vector<double> Record::reals(const Column& column) {
  std::string list(text(column));
  std::ranges::replace_if(
      list, [](char c) { return c == '[' || c == ']' || c == ','; }, ' ');
  std::vector<std::string_view> entries;
  bool valid = split_fields(list, entries);
  std::vector<double> values;
  for (const std::string_view entry : entries) {
    const std::optional<double> value = parse_real(entry);
    valid = valid && value;
    values.push_back(value.value_or(0));
  }
  if (!valid) fail(fmt::format("{} is {}, which is not a list of finite numbers", column.label, quote(text(column))));
  if (!values.empty() && !separators.first_comma.empty()) {
    fail(fmt::format("{} cannot be read from a table with decimal commas", column.label));
  }
  return values;
}

std::uint32_t Record::ordinal(const Column& column) {
  const double value = real(column, 0, false);
  return value >= 1 && value < 1e9 && value == std::floor(value) ? static_cast<std::uint32_t>(value) : 0;
}

}  // namespace recfourier::metadata
