#include "plugin/cli/help.hpp"

#include <fmt/core.h>

#include <algorithm>

#include "plugin/cli/commands.hpp"
#include "plugin/option_values.hpp"

namespace recfourier::cli {
namespace {

constexpr std::size_t kIndent = 28;
constexpr std::size_t kWidth = 100;

constexpr std::string_view kExamples = R"(
Examples:
  reconstruct-fourier -i run_data.star -o map.mrc --ctf --sym d7 --half_maps --report map.html
  reconstruct-fourier -i particles.cs --passthrough passthrough.cs -o map.mrc --ctf
  reconstruct-fourier -i images.xmd -o map.vol --method xmipp
)";

std::string entry(const OptionSpec& spec) {
  std::string text = "  " + synopsis(spec);
  if (!spec.alias.empty()) text.insert(2 + spec.name.size(), fmt::format(", {}", spec.alias));
  std::size_t column = text.size();
  if (column + 2 > kIndent) column = kWidth;

  for (std::string_view rest = spec.help; !rest.empty();) {
    const std::string_view word = rest.substr(0, rest.find(' '));
    rest.remove_prefix(std::min(rest.size(), word.size() + 1));
    if (column + 1 + word.size() > kWidth) {
      text += '\n';
      column = 0;
    }
    const std::size_t gap = column < kIndent ? kIndent - column : 1;
    text.append(gap, ' ').append(word);
    column += gap + word.size();
  }
  return text + '\n';
}

}  // namespace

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
    text += fmt::format("  reconstruct-fourier {:<28}  {}\n", call, command.summary);
  }
  return text;
}

std::string help(const Program& program, std::string_view command, std::string_view option) {
  if (command == "devices") {
    return "Usage: reconstruct-fourier devices\n\nLists the GPUs. If there is none, says why and ends with status 1.\n";
  }
  std::vector<OptionSpec> table = option_table(program.personality);
  for (OptionSpec& spec : builtin_options()) table.push_back(std::move(spec));
  if (!option.empty() && option != "all") {
    return entry(find_option(table, option.size() == 1 ? fmt::format("-{}", option) : std::string(option)));
  }

  const bool merge = command == "merge";
  std::string text = !merge ? usage(program)
                            : "Usage: reconstruct-fourier merge SUMS... -o MAP [options]\n\n"
                              "Adds files of --save_sums, and makes the map of all their particles.\n";
  std::string_view section;
  for (const OptionSpec& spec : table) {
    if (spec.help.empty() || (merge && !merge_takes(spec.name))) continue;
    if (spec.section != section) text += fmt::format("\n{}:\n", section = spec.section);
    text += entry(spec);
  }
  if (!merge && program.personality == Personality::native) text += kExamples;
  return text + "\nExit status: 0 for success, 1 for a failed run, 2 for wrong usage.\n";
}

}  // namespace recfourier::cli
