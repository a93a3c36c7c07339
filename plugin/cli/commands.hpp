#pragma once

#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/cli/command_line.hpp"
#include "plugin/relion/job_control.hpp"
#include "recfourier/core/stopwatch.hpp"
#include "recfourier/engine/ranks.hpp"

namespace recfourier::cli {

inline constexpr int kFailed = 1;
inline constexpr int kWrongUsage = 2;

/// One call of the program.
struct Invocation {
  Program program;
  std::vector<std::string> words;  ///< Those after the command's name.
  Stopwatch stopwatch;
  std::string_view command{};  ///< Empty for a reconstruction.
  /// Set by a command that makes maps, so that a failure ends every rank.
  std::unique_ptr<engine::Ranks> ranks{};
  /// Set for RELION's command lines, which end by its rules.
  std::optional<relion::JobControl> job{};
};

struct Command {
  std::string_view name;  ///< Empty for the reconstruction.
  std::string_view arguments;
  std::string_view summary;
  /// Returns the exit status, or throws UsageError or Error.
  int (*run)(Invocation&);
};

/// In the order of the usage text, with the reconstruction first.
std::span<const Command> commands();

/// The command that the first word names, which it takes from the words. Else the one that the program's name or an
/// External job's words ask for.
const Command& take_command(Invocation& call);

}  // namespace recfourier::cli
