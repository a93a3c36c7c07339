#include "plugin/cli/help.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/cli/commands.hpp"
#include "plugin/options/values.hpp"
#include "plugin/project/project_options.hpp"
#include "plugin/subtract/subtract_options.hpp"

namespace recfourier::cli {
namespace {

constexpr std::size_t kIndent = 28;
constexpr std::size_t kWidth = 100;

constexpr std::string_view kExamples = R"(
Examples:
  reconstruct-fourier -i run_data.star -o map.mrc --sym d7 --validate --report map.html
  reconstruct-fourier -i particles.cs --passthrough passthrough.cs -o map.mrc
  reconstruct-fourier -i images.xmd -o map.vol --method xmipp
)";

/// Appends `words` to a `head` of one line, in lines that are indented by `indent`.
std::string wrapped(std::string head, std::string_view words, std::size_t indent) {
  std::size_t column = head.size() + 2 > indent ? kWidth : head.size();
  while (!words.empty()) {
    const std::string_view word = words.substr(0, words.find(' '));
    words.remove_prefix(std::min(words.size(), word.size() + 1));
    if (column + 1 + word.size() > kWidth) {
      head += '\n';
      column = 0;
    }
    const std::size_t gap = column < indent ? indent - column : 1;
    head.append(gap, ' ').append(word);
    column += gap + word.size();
  }
  return head + '\n';
}

std::string entry(const OptionSpec& spec) {
  std::string head = "  " + synopsis(spec);
  if (!spec.alias.empty()) head.insert(2 + spec.name.size(), fmt::format(", {}", spec.alias));
  return wrapped(head, spec.help, kIndent);
}

std::string explanation(const OptionSpec& spec) {
  return spec.details.empty() ? entry(spec) : fmt::format("{}\n{}", entry(spec), wrapped("", spec.details, 2));
}

/// The first page, which has to fit on one screen.
std::string everyday_options(const std::vector<OptionSpec>& table) {
  std::string text = "\nEveryday options:\n";
  for (const OptionSpec& spec : table) {
    if (!spec.everyday.empty()) text += wrapped("  " + synopsis(spec), spec.everyday, kIndent);
  }
  return text + "--more lists all the options, and --help ctf explains one.\n";
}

/// Empty for a command that takes the options of a reconstruction.
std::string_view usage_of(std::string_view command) {
  if (command == "merge") {
    return "Usage: reconstruct-fourier merge SUMS... -o MAP [options]\n\n"
           "Adds files of --save_sums, and makes the map of all their particles.\n";
  }
  if (command == "validate") {
    return "Usage: reconstruct-fourier validate HALF1 HALF2 -o MAP [options]\n\n"
           "Does what --validate does, for any program's unfiltered half maps. MAP is their mean.\n";
  }
  if (command == "project") {
    return "Usage: reconstruct-fourier project MAP -i TABLE -o PREFIX [options]\n\n"
           "Makes an image of MAP for each row of TABLE, with the row's pose and CTF. It needs no images.\n";
  }
  if (command == "subtract") {
    return "Usage: reconstruct-fourier subtract -i TABLE (--keep MASK | --remove MASK) -o PREFIX [options]\n"
           "       reconstruct-fourier subtract --revert TABLE -o PREFIX\n\n"
           "Takes a part of the density out of each image, with the particle's own half map and scale.\n";
  }
  return {};
}

}  // namespace

std::vector<OptionSpec> options_of(std::string_view command, Personality personality) {
  if (command == "project") return project_option_table();
  return command == "subtract" ? subtract_option_table() : option_table(personality);
}

std::string usage(const Program& program) {
  if (is_xmipp(program.personality)) {
    return fmt::format(
        "Usage: {} -i TABLE -o MAP [options]\n\n"
        "Makes a 3-D map from aligned particle images. This is reconstruct-fourier, with Xmipp's defaults.\n",
        program.name);
  }
  std::string text = "Usage:\n";
  for (const Command& command : commands()) {
    const std::string call = fmt::format("{}{}{}", command.name, command.name.empty() ? "" : " ", command.arguments);
    text += fmt::format("  reconstruct-fourier {:<30}  {}\n", call, command.summary);
  }
  return text;
}

std::string help(const Program& program, std::string_view command, std::string_view option) {
  if (command == "devices") {
    return "Usage: reconstruct-fourier devices\n\nLists the GPUs. If there is none, says why and ends with status 1.\n";
  }
  std::vector<OptionSpec> table = options_of(command, program.personality);
  for (OptionSpec& spec : builtin_options()) table.push_back(std::move(spec));
  if (option != kEverydayOptions && option != kAllOptions) {
    return explanation(find_option(table, option.size() == 1 ? fmt::format("-{}", option) : std::string(option)));
  }

  const std::string_view own_usage = usage_of(command);
  // The pages of those commands are short as they are, and Xmipp's users expect the whole list.
  if (option == kEverydayOptions && own_usage.empty() && !is_xmipp(program.personality))
    return usage(program) + everyday_options(table);
  std::string text = own_usage.empty() ? usage(program) : std::string(own_usage);
  const auto taker = command == "merge" ? kMerge : command == "validate" ? kValidate : kReconstruct;
  std::string_view section;
  for (const OptionSpec& spec : table) {
    if (spec.help.empty() || (spec.commands & taker) == 0) continue;
    if (spec.section != section) text += fmt::format("\n{}:\n", section = spec.section);
    text += entry(spec);
  }
  if (own_usage.empty() && program.personality == Personality::native) text += kExamples;
  return text + "\nExit status: 0 for success, 1 for a failed run, 2 for wrong usage.\n";
}

}  // namespace recfourier::cli
