#pragma once

// Signal subtraction: docs/subtraction.md.
//
//   recfourier::SubtractOptions options;
//   options.input = "run_data.star";
//   options.keep = "domain_mask.mrc";
//   options.prefix = "subtracted";
//   recfourier::subtract(options);

#include <string>
#include <vector>

#include "recfourier/core/observer.hpp"
#include "recfourier/plugin/options.hpp"

namespace recfourier {

/// Of its base, those that the subtract command does not take must keep their defaults.
struct SubtractOptions : Options {
  std::string prefix{};               ///< -o
  std::string keep{};                 ///< The mask of what stays in the images,
  std::string remove{};               ///< or that of what is subtracted.
  std::vector<std::string> halves{};  ///< Two half maps, or none to make them from the table.
  bool recenter_on_mask = false;      ///< In place of `recenter_angstrom`.
  int stack_count = 0;                ///< 0 chooses by the images' size.
  bool float16 = false;
  bool revert = false;  ///< `input` is a table of subtracted particles, which get their first images back.
};

/// Writes the new images and their table, and returns the files' names. They appear together at the very end.
/// Throws UsageError for wrong options, and Error for a run that fails.
std::vector<std::string> subtract(const SubtractOptions& options, Observer& observer);
std::vector<std::string> subtract(const SubtractOptions& options);

}  // namespace recfourier
