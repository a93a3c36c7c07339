#pragma once

#include <cstddef>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/plugin/option_table.hpp"

namespace recfourier {

/// The values of one option, completed from its fallbacks. Every UsageError that it throws names the option.
class OptionValues {
 public:
  OptionValues(const OptionSpec& spec, std::vector<std::string> given);

  std::size_t size() const { return values_.size(); }
  const std::string& text(std::size_t i = 0) const { return values_.at(i); }
  double real(std::size_t i = 0) const;
  int integer(std::size_t i = 0) const;
  int positive_integer(std::size_t i = 0) const;
  /// A number of bytes, or of K, M, G or T (powers of 1024).
  std::size_t bytes() const;
  /// The value's position in `names`.
  std::size_t choice(std::span<const std::string_view> names) const;

  /// Says that value i is not `expected`.
  [[noreturn]] void refuse(std::size_t i, std::string_view expected) const;

 private:
  std::string_view option_;
  std::vector<std::string> values_;
};

/// Whether a word of a command line names an option. A negative number does not.
bool is_option(std::string_view word);

/// Such as "--padding PROJ VOL".
std::string synopsis(const OptionSpec& spec);

/// The option with that name, alias or keyword. Throws UsageError, with the nearest name, if there is none.
const OptionSpec& find_option(std::span<const OptionSpec> table, std::string_view name);

}  // namespace recfourier
