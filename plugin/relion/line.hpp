#pragma once

#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/plugin/option_table.hpp"

namespace recfourier::relion {

/// A command line in RELION's grammar: a valued option takes one word, the last of repeats wins, and stray words pass.
/// It can be made from any words, so that even a wrong line tells where its job's marks go.
class Line {
 public:
  explicit Line(const std::vector<std::string>& words);

  /// Throws UsageError for a value that is missing or malformed.
  void check() const;

  bool has(std::string_view option) const { return given_.contains(option); }
  /// The value, or else RELION's default.
  std::string text(std::string_view option) const;
  double number(std::string_view option) const;
  bool has_default(std::string_view option) const;

  bool asks_for_help() const { return help_; }
  bool asks_for_version() const { return version_; }
  /// With a closing slash, if this is an External job. Else empty.
  std::string job_folder() const;

  /// Options of ours that RELION does not have, in our grammar.
  const std::vector<Argument>& own_arguments() const { return own_; }
  /// On unknown and repeated options.
  const std::vector<std::string>& warnings() const { return warnings_; }

 private:
  std::map<std::string_view, std::string> given_;
  std::vector<Argument> own_;
  std::vector<std::string> warnings_;
  std::string_view without_value_;
  bool is_job_;
  bool help_;
  bool version_;
};

/// Whether the words are those of an External job, which names its inputs with --in_parts and the like.
bool is_external_job(const std::vector<std::string>& words);

}  // namespace recfourier::relion
