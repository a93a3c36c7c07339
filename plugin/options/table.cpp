#include "recfourier/plugin/option_table.hpp"

#include <fmt/core.h>

#include <utility>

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

std::vector<Argument> arguments_of(const Options& options, bool only_recorded) {
  std::vector<Argument> arguments;
  for (const Entry& entry : entries(options.personality)) {
    if (only_recorded && !entry.spec.recorded) continue;
    if (!options.given_halves.empty() && (entry.spec.commands & kValidate) == 0) continue;
    if (auto values = entry.show(options)) arguments.push_back({std::string(entry.spec.name), std::move(*values)});
  }
  return arguments;
}

[[noreturn]] void refuse(Commands command, std::string_view option) {
  if (command == kMerge) throw UsageError(fmt::format("merge does not take {}: the saved sums decide it", option));
  if (command == kValidate) {
    throw UsageError(fmt::format("validate does not take {}: it starts from finished half maps", option));
  }
  throw UsageError(fmt::format("a Reconstructor does not take {}, which is for tables and files", option));
}

}  // namespace

std::string_view OptionSpec::keyword() const {
  const std::string_view longest = alias.size() > name.size() ? alias : name;
  return longest.substr(longest.find_first_not_of('-'));
}

std::vector<OptionSpec> option_table(Personality personality) { return specs(entries(personality)); }

Options make_options(std::span<const Argument> arguments, Personality personality, Commands command) {
  const std::vector<Entry> table = entries(personality);
  const std::vector<OptionSpec> known = specs(table);
  std::vector<bool> given(table.size());
  Options options = default_options(personality);
  const CtfMode default_ctf = std::exchange(options.ctf, CtfMode::from_table);  // Its options exclude each other.
  for (const Argument& argument : arguments) {
    const OptionSpec& spec = find_option(known, argument.name);
    const auto index = static_cast<std::size_t>(&spec - known.data());
    if ((spec.commands & command) == 0) refuse(command, argument.name);
    if (given[index]) throw UsageError(fmt::format("{} is given twice", spec.name));
    given[index] = true;
    // Such as `--sym $UNSET`. Xmipp's own programs take their default then.
    if (argument.values.empty() && !spec.values.empty() && !spec.takes_no_value && !is_xmipp(personality)) {
      throw UsageError(fmt::format("{} lacks its {}", synopsis(spec), spec.values.front().name));
    }
    table[index].set(options, OptionValues(spec, argument.values));
  }
  if (options.ctf == CtfMode::from_table) options.ctf = default_ctf;
  check_options(options);
  return options;
}

std::vector<Argument> to_arguments(const Options& options) { return arguments_of(options, false); }
std::vector<Argument> recorded_arguments(const Options& options) { return arguments_of(options, true); }

std::string to_command_line(std::span<const Argument> arguments) {
  std::string line;
  for (const Argument& argument : arguments) {
    line += fmt::format("{}{}", line.empty() ? "" : " ", argument.name);
    for (const std::string& value : argument.values) line += fmt::format(" {}", shell_quoted(value));
  }
  return line;
}

}  // namespace recfourier
