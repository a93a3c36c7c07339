#include "plugin/project/command_options.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <set>

#include "recfourier/core/error.hpp"

namespace recfourier {

std::vector<OptionSpec> with_shared_options(std::vector<OptionSpec> own, std::span<const SharedOption> shared) {
  const std::vector<OptionSpec> all = option_table();
  for (const SharedOption& option : shared) {
    OptionSpec spec = find_option(all, option.name);
    spec.section = option.section;
    spec.details = {};
    if (!option.help.empty()) spec.help = option.help;
    const auto last_of_section = std::ranges::find(own.rbegin(), own.rend(), option.section, &OptionSpec::section);
    own.insert(last_of_section == own.rend() ? own.end() : last_of_section.base(), std::move(spec));
  }
  return own;
}

Options make_command_options(std::span<const Argument> arguments, std::span<const OptionSpec> own,
                             const std::function<void(std::string_view name, const OptionValues&)>& take) {
  std::vector<Argument> shared;
  std::set<std::string_view> given;
  for (const Argument& argument : arguments) {
    const auto spec = std::ranges::find(own, argument.name, &OptionSpec::name);
    if (spec == own.end()) {
      shared.push_back(argument);
      continue;
    }
    if (!given.insert(spec->name).second) throw UsageError(fmt::format("{} is given twice", spec->name));
    take(spec->name, OptionValues(*spec, argument.values));
  }
  return make_options(shared);
}

std::vector<Argument> check_shared_options(const Options& options, std::span<const SharedOption> shared,
                                           std::string_view taker) {
  const std::vector<Argument> defaults = to_arguments({});
  std::vector<Argument> given = to_arguments(options);
  std::erase_if(given, [&](const Argument& argument) { return std::ranges::count(defaults, argument) > 0; });
  for (const Argument& argument : given) {
    if (std::ranges::count(shared, argument.name, &SharedOption::name) == 0) {
      throw UsageError(fmt::format("{} does not take {}", taker, argument.name));
    }
  }
  return given;
}

void check_prefix(const std::string& prefix, std::string_view command) {
  if (std::filesystem::path(prefix).has_filename()) return;
  throw UsageError(fmt::format("{} needs -o PREFIX, the start of a file name", command));
}

}  // namespace recfourier
