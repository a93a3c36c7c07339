#include "plugin/options/values.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <charconv>
#include <cmath>
#include <limits>
#include <optional>
#include <utility>

#include "plugin/relion/known_options.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/metadata/near_names.hpp"

namespace recfourier {
namespace {

using metadata::letters;

/// Takes a finite number off the front of `text`. from_chars ignores the locale.
std::optional<double> take_number(std::string_view& text) {
  if (text.starts_with('+') && !text.starts_with("+-")) text.remove_prefix(1);
  double number = 0;
  const auto [end, error] = std::from_chars(text.data(), text.data() + text.size(), number);
  if (error != std::errc{} || !std::isfinite(number)) return std::nullopt;
  text.remove_prefix(end - text.data());
  return number;
}

std::optional<double> whole_text_as_number(std::string_view text) {
  const auto number = take_number(text);
  return text.empty() ? number : std::nullopt;
}

std::string suggestion(std::span<const OptionSpec> table, std::string_view name) {
  if (name.find('=') != std::string_view::npos) return ": put a blank between an option and its value, not '='";
  if (const relion::KnownOption* theirs =
          relion::find_known(name.starts_with('-') ? name : fmt::format("--{}", name))) {
    return fmt::format(", which is RELION's: {}. 'reconstruct-fourier relion' takes RELION's own command lines",
                       theirs->ours);
  }
  const std::string wanted = letters(name);
  const OptionSpec* nearest = nullptr;
  std::size_t least = std::min<std::size_t>(3, wanted.size() / 3 + 1);
  for (const OptionSpec& spec : table) {
    const std::string known = letters(spec.keyword());
    const bool abbreviates = wanted.size() >= 3 && known.starts_with(wanted);
    const std::size_t distance = abbreviates && known != wanted ? 1 : metadata::edit_distance(wanted, known);
    if (distance < least) {
      least = distance;
      nearest = &spec;
    }
  }
  if (nearest == nullptr) return "";
  return fmt::format(" (did you mean {}?)", name.starts_with('-') ? nearest->name : nearest->keyword());
}

}  // namespace

OptionValues::OptionValues(const OptionSpec& spec, std::vector<std::string> given)
    : option_(spec.name), values_(std::move(given)) {
  if (values_.size() > spec.values.size() && !spec.list) {
    throw UsageError(fmt::format("'{}' is one value too many for {}", values_[spec.values.size()], synopsis(spec)));
  }
  for (std::size_t i = values_.size(); i < spec.values.size(); ++i) {
    const OptionValue& value = spec.values[i];
    if (value.fallback.empty()) throw UsageError(fmt::format("{} lacks its {}", synopsis(spec), value.name));
    values_.emplace_back(value.fallback);
  }
  for (const std::string& value : values_) {
    if (value.empty()) throw UsageError(fmt::format("{} is given an empty value", option_));
    if (value.find('\0') != std::string::npos) throw UsageError(fmt::format("{} is given a zero byte", option_));
  }
}

double OptionValues::real(std::size_t i) const {
  const auto number = whole_text_as_number(text(i));
  if (!number) refuse(i, text(i).find(',') == std::string::npos ? "a number" : "a number with a decimal point");
  return *number;
}

int OptionValues::integer(std::size_t i) const {
  const auto number = whole_text_as_number(text(i));
  if (!number || *number != std::floor(*number)) refuse(i, "a whole number");
  if (std::abs(*number) > std::numeric_limits<int>::max()) refuse(i, "a smaller number");
  return static_cast<int>(*number);
}

int OptionValues::positive_integer(std::size_t i) const {
  const int number = integer(i);
  if (number < 1) refuse(i, "a whole number from 1");
  return number;
}

std::size_t OptionValues::bytes() const {
  constexpr std::string_view kExpected = "a size such as 8G or 512M";
  std::string_view rest = text();
  const auto number = take_number(rest);
  if (!number) refuse(0, kExpected);
  double size = *number;
  std::string unit = letters(rest);
  if (const auto power = std::string_view("kmgt").find(unit[0]); power != std::string_view::npos) {
    size = std::ldexp(size, 10 * static_cast<int>(power + 1));
    unit.erase(0, unit.substr(1) == "ib" ? 2 : 1);
  }
  if ((!unit.empty() && unit != "b") || size < 1 || size > 0x1p60) refuse(0, kExpected);
  return static_cast<std::size_t>(size);
}

std::size_t OptionValues::choice(std::span<const std::string_view> names) const {
  const auto found = std::find(names.begin(), names.end(), text());
  if (found == names.end()) {
    refuse(0, fmt::format("{} or {}", fmt::join(names.first(names.size() - 1), ", "), names.back()));
  }
  return found - names.begin();
}

void OptionValues::refuse(std::size_t i, std::string_view expected) const {
  throw UsageError(fmt::format("{} needs {}, not '{}'", option_, expected, text(i)));
}

bool is_option(std::string_view word) {
  return word.size() > 1 && word[0] == '-' && word[1] != '.' && (word[1] < '0' || word[1] > '9');
}

std::string synopsis(const OptionSpec& spec) {
  std::string text(spec.name);
  for (const OptionValue& value : spec.values) text += fmt::format(" {}", value.name);
  return spec.list ? text + "..." : text;
}

const OptionSpec& find_option(std::span<const OptionSpec> table, std::string_view name) {
  for (const OptionSpec& spec : table) {
    if (!name.empty() && (name == spec.name || name == spec.alias || name == spec.keyword())) return spec;
  }
  throw UsageError(fmt::format("unknown option {}{}", name, suggestion(table, name)));
}

}  // namespace recfourier
