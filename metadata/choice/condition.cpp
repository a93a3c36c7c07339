#include <fmt/core.h>
#include <fnmatch.h>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <algorithm>
#include <array>
#include <cmath>
#include <utility>

#include "metadata/reading/source.hpp"
#include "metadata/star/record.hpp"
#include "recfourier/core/error.hpp"
#include "recfourier/metadata/row_choice.hpp"

namespace recfourier::metadata {
namespace {

std::string_view trimmed(std::string_view text) {
  constexpr std::string_view kPadding = " \t\"'";
  text.remove_prefix(std::min(text.size(), text.find_first_not_of(kPadding)));
  return text.substr(0, text.find_last_not_of(kPadding) + 1);
}

}  // namespace

Condition::Condition(std::string text) : text_(std::move(text)) {
  const auto refuse = [&](std::string_view reason) {
    throw UsageError(fmt::format("--select {}: {}", quote(text_), reason));
  };
  using Sign = std::pair<std::string_view, Relation>;
  constexpr std::array kSigns{Sign{"=", Relation::equal},    Sign{"==", Relation::equal},
                              Sign{"!=", Relation::unequal}, Sign{"<", Relation::less},
                              Sign{"<=", Relation::at_most}, Sign{">", Relation::greater},
                              Sign{">=", Relation::at_least}};
  constexpr std::string_view kSignLetters = "=!<>";
  const std::string_view whole = text_;
  const std::size_t first = std::min(whole.find_first_of(kSignLetters), whole.size());
  const std::size_t end = std::min(whole.find_first_not_of(kSignLetters, first), whole.size());
  const auto* sign = std::ranges::find(kSigns, whole.substr(first, end - first), &Sign::first);
  column_ = trimmed(whole.substr(0, first));
  if (column_.starts_with('_')) column_.erase(0, 1);
  if (sign == kSigns.end() || column_.empty()) {
    refuse(
        "a condition is a column, one of = != < <= > >=, and a value. Put it in quotes, as in "
        "'rlnDefocusU<20000', since the shell takes < and > for itself");
  }
  relation_ = sign->second;
  if (whole.find_first_of("<>", end) != std::string::npos) refuse("give each comparison as a condition of its own");

  std::vector<std::string> values;
  boost::split(values, text_.substr(end), boost::is_any_of(","));
  for (const std::string& padded : values) {
    const std::string_view value = trimmed(padded);
    if (value.empty()) refuse("a value is missing");
    const std::optional<double> number = parse_real(value);
    if (needs_number() && (!number || values.size() > 1)) {
      refuse(fmt::format("{} needs one number, with a decimal point", sign->first));
    }
    if (number && (needs_number() || std::abs(*number) < 0x1p53)) {
      numbers_.push_back(*number);
    } else if (value.find('=') != std::string::npos && values.size() > 1) {
      refuse("give each comparison as a condition of its own");
    } else {
      (value.find_first_of("*?") == std::string::npos ? words_ : patterns_).emplace_back(value);
    }
  }
}

bool Condition::holds(std::string_view cell, double number) const {
  switch (relation_) {
    case Relation::less:
      return number < numbers_[0];
    case Relation::at_most:
      return number <= numbers_[0];
    case Relation::greater:
      return number > numbers_[0];
    case Relation::at_least:
      return number >= numbers_[0];
    default:
      return is_listed(cell, number) == (relation_ == Relation::equal);
  }
}

bool Condition::is_listed(std::string_view cell, double number) const {
  return std::ranges::find(numbers_, number) != numbers_.end() || std::ranges::find(words_, cell) != words_.end() ||
         std::ranges::any_of(patterns_, [&](const std::string& pattern) {
           return fnmatch(pattern.c_str(), std::string(cell).c_str(), 0) == 0;
         });
}

void Condition::round_to_float() {
  for (double& number : numbers_) number = static_cast<float>(number);
}

}  // namespace recfourier::metadata
