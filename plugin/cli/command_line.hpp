#pragma once

#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/plugin/option_table.hpp"

namespace recfourier::cli {

/// The program as it was called.
struct Program {
  std::string name;  ///< One of Xmipp's or RELION's, or else "reconstruct-fourier".
  Personality personality = Personality::native;
};
Program program_called(std::string_view path);

/// The options that the command line handles itself, such as --help.
std::vector<OptionSpec> builtin_options();

inline constexpr std::string_view kEverydayOptions = "everyday";
inline constexpr std::string_view kAllOptions = "all";

struct CommandLine {
  std::vector<std::string> leading;  ///< The words before the first option.
  std::vector<Argument> arguments;   ///< Options of the table, by name.
  std::optional<std::string> help;   ///< The option to explain, or one of the two words above.
  bool version = false;
  bool validate_only = false;
};

/// Xmipp's grammar: an option takes all the words up to the next one, a negative number is a value, and names match
/// exactly. Throws UsageError for an unknown option.
CommandLine parse(const std::vector<std::string>& words, std::vector<OptionSpec> table = option_table());

/// The options of a reconstruction. A leading word is the table.
Options job_options(const CommandLine& line, Personality personality);

/// The options of a merge. The leading words are its files.
Options merge_options(const CommandLine& line);

/// The same for the validate command, whose leading words are the half maps.
Options validate_options(const CommandLine& line);

}  // namespace recfourier::cli
