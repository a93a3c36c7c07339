#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "plugin/cli/command_line.hpp"

namespace recfourier::cli {

std::vector<OptionSpec> options_of(std::string_view command, Personality personality);

/// The ways to call the program.
std::string usage(const Program& program);

/// The page of --help for a command (empty for the reconstruction). `option` is as in CommandLine::help.
std::string help(const Program& program, std::string_view command, std::string_view option);

}  // namespace recfourier::cli
