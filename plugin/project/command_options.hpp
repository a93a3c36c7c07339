#pragma once

// For a command that has options of its own, and takes some of a reconstruction's.

#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "plugin/options/values.hpp"

namespace recfourier {

struct SharedOption {
  std::string_view name;
  std::string_view section;
  std::string_view help{};  ///< Empty for the reconstruction's.
};

std::vector<OptionSpec> with_shared_options(std::vector<OptionSpec> own, std::span<const SharedOption> shared);

/// Gives the arguments that `own` names to `take`, and makes options of the others.
Options make_command_options(std::span<const Argument> arguments, std::span<const OptionSpec> own,
                             const std::function<void(std::string_view name, const OptionValues&)>& take);

/// The options that differ from their defaults. Throws UsageError, which says that `taker` does not take it, for one
/// that is not among the `shared`.
std::vector<Argument> check_shared_options(const Options& options, std::span<const SharedOption> shared,
                                           std::string_view taker);

/// Throws UsageError unless it is the start of a file's name.
void check_prefix(const std::string& prefix, std::string_view command);

}  // namespace recfourier
