#include "recfourier/plugin/option_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>

#include "plugin/options/entry.hpp"
#include "recfourier/core/error.hpp"

namespace recfourier {
namespace {

using option_entries::Entry;

std::vector<Entry> entries(Personality personality) {
  std::vector<Entry> all;
  for (const auto sections : {option_entries::data_sections, option_entries::method_sections}) {
    for (const std::vector<Entry>& section : sections(personality))
      all.insert(all.end(), section.begin(), section.end());
  }
  return all;
}

std::string shell_quoted(const std::string& word) {
  constexpr std::string_view kPlain = "abcdefghijklmnopqrstuvwxyzABCDEFGHIJKLMNOPQRSTUVWXYZ0123456789_+-.,/:@%";
  if (word.find_first_not_of(kPlain) == std::string::npos) return word;
  std::string quoted = "'";
  for (const char c : word) quoted += c == '\'' ? std::string("'\\''") : std::string(1, c);
  return quoted + "'";
}

std::vector<OptionSpec> specs(const std::vector<Entry>& table) {
  std::vector<OptionSpec> all;
  all.reserve(table.size());
  for (const Entry& entry : table) all.push_back(entry.spec);
  return all;
}

}  // namespace

std::string_view OptionSpec::keyword() const {
  const std::string_view longest = alias.size() > name.size() ? alias : name;
  return longest.substr(longest.find_first_not_of('-'));
}

std::vector<OptionSpec> option_table(Personality personality) { return specs(entries(personality)); }

Options make_options(std::span<const Argument> arguments, Personality personality) {
  const std::vector<Entry> table = entries(personality);
  const std::vector<OptionSpec> known = specs(table);
  std::vector<bool> given(table.size());
  Options options = default_options(personality);
  for (const Argument& argument : arguments) {
    const OptionSpec& spec = find_option(known, argument.name);
    const auto index = static_cast<std::size_t>(&spec - known.data());
    if (given[index]) throw UsageError(fmt::format("{} is given twice", spec.name));
    given[index] = true;
    table[index].set(options, OptionValues(spec, argument.values));
  }
  validate(options);
  return options;
}

bool validate_takes(std::string_view option) {
  constexpr auto kTaken = std::to_array<std::string_view>(
      {"-o", "--validate", "--mask", "--b_factor", "--mtf", "--local_resolution", "--sampling", "--voxel_size",
       "--helix", "--report", "--timings", "--thr", "--max_memory", "--strict", "-v", "-h"});
  return std::ranges::count(kTaken, option) > 0;
}

std::vector<Argument> to_arguments(const Options& options) {
  std::vector<Argument> arguments;
  for (const Entry& entry : entries(options.personality)) {
    if (!options.given_halves.empty() && !validate_takes(entry.spec.name)) continue;
    if (auto values = entry.show(options)) arguments.push_back({std::string(entry.spec.name), std::move(*values)});
  }
  return arguments;
}

std::string to_command_line(std::span<const Argument> arguments) {
  std::string line;
  for (const Argument& argument : arguments) {
    line += fmt::format("{}{}", line.empty() ? "" : " ", argument.name);
    for (const std::string& value : argument.values) line += fmt::format(" {}", shell_quoted(value));
  }
  return line;
}

}  // namespace recfourier
