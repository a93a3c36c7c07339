#pragma once

// The one list of options. The command line, the Xmipp adapter and Python's keywords are all made from it.

#include <cstdint>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/plugin/options.hpp"

namespace recfourier {

enum class ValueType { text, path, integer, real };

struct OptionValue {
  std::string_view name;  ///< Letters, digits and underscores.
  ValueType type = ValueType::text;
  /// What it takes when the option is given without it. Empty if it must be given.
  std::string_view fallback{};
};

/// The ways into the pipeline. A bit each, since most options serve several.
enum Commands : std::uint8_t {
  kReconstruct = 1,    ///< From a table. `inspect` takes the same.
  kMerge = 2,          ///< From saved sums.
  kValidate = 4,       ///< From half maps.
  kReconstructor = 8,  ///< From Python's arrays.
  kEveryCommand = 15,
};

struct OptionSpec {
  std::string_view name;  ///< With its dashes: "-i", "--sym", "-gpusPerNode".
  std::string_view section;
  std::vector<OptionValue> values;  ///< None for a flag.
  std::string_view help;            ///< One paragraph, which states the default.
  std::string_view alias{};
  bool list = false;                 ///< Its last value may repeat.
  unsigned commands = kReconstruct;  ///< Those that take it.
  bool recorded = true;              ///< A map's header states it.
  bool takes_no_value = false;       ///< It has a meaning without any of its values.
  std::string_view everyday{};       ///< Its line on the first page of the help, if it has one.
  std::string_view details{};        ///< What --help OPTION adds.

  /// The name for Python: the long name without its dashes.
  std::string_view keyword() const;
};

/// In the order of the help page. Options of one section are adjacent.
std::vector<OptionSpec> option_table(Personality personality = Personality::native);

/// An option that was given, by its name, alias or keyword, with the values that were given: none for a flag.
struct Argument {
  std::string name;
  std::vector<std::string> values{};
  bool operator==(const Argument&) const = default;
};

/// Checked options. Throws UsageError for an option that is unknown, repeated or not one of this command's, or a value
/// that is missing, surplus, malformed or out of range. Numbers are read the same in every locale. -i may be absent.
Options make_options(std::span<const Argument> arguments, Personality personality = Personality::native,
                     Commands command = kReconstruct);

/// The arguments that give these options, by name and in the table's order. Flags that are off are left out.
std::vector<Argument> to_arguments(const Options& options);
/// Those of them that a map records. Where the files go and how the machine is used are left out, so that the same map
/// gives the same bytes.
std::vector<Argument> recorded_arguments(const Options& options);
/// One line, quoted for a POSIX shell.
std::string to_command_line(std::span<const Argument> arguments);

}  // namespace recfourier
