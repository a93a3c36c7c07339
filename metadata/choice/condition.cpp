#include <fmt/core.h>
#include <boost/algorithm/string/classification.hpp>
#include <boost/algorithm/string/split.hpp>

#include <algorithm>
#include <array>
#include <atomic>
#include <cmath>
#include <utility>

#include "metadata/choice/name_list.hpp"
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

struct Condition::Shared {
  NameList names;          ///< With whole numbers that are too long for a double.
  std::string first_text;  ///< The first value that is no number.
  std::atomic<bool> saw_text = false;
  std::atomic<bool> saw_number = false;
  std::atomic<bool> saw_listed = false;
};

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
  std::vector<std::string> names;
  std::string first_text;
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
      names.emplace_back(value);
      if (!number && first_text.empty()) first_text = value;
    }
  }
  std::ranges::sort(numbers_);
  shared_.reset(new Shared{NameList(names), std::move(first_text)});  // NOLINT(modernize-make-shared): an aggregate.
}

bool Condition::wants_number() const { return has_numbers() || (!shared_->first_text.empty() && !shared_->saw_text); }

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
  const auto note = [](std::atomic<bool>& seen) {
    if (!seen.load(std::memory_order_relaxed)) seen = true;
  };
  note(std::isnan(number) ? shared_->saw_text : shared_->saw_number);
  const bool listed = (!std::isnan(number) && std::ranges::binary_search(numbers_, number)) || shared_->names.has(cell);
  if (listed) note(shared_->saw_listed);
  return listed;
}

void Condition::check_use(const std::string& table) const {
  if (!shared_->first_text.empty() && shared_->saw_number && !shared_->saw_text) {
    throw UsageError(
        fmt::format("--select {}: {} holds numbers, and {} is not one. List them as in '{}=1,2,3', or give "
                    "a range as two conditions, with >= and <=",
                    quote(text_), column_, quote(shared_->first_text), column_));
  }
  if (relation_ == Relation::unequal && !shared_->saw_listed) {
    throw UsageError(fmt::format(
        "--select {} excludes nothing, since no row of {} has such a value: check its spelling", quote(text_), table));
  }
}

void Condition::round_to_float() {
  for (double& number : numbers_) number = static_cast<float>(number);
}

}  // namespace recfourier::metadata
