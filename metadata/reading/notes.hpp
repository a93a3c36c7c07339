#pragma once

#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/source.hpp"

namespace recfourier::metadata {

/// What a table that this program wrote says in comments at its head, such as "# recfourier folder: /data/project".
/// So its blocks and cells stay as they were, and other programs read it as they read the original.
struct Notes {
  std::vector<std::string> folders{};  ///< From which the names of its files count.
  std::string tomograms{};
  std::string trajectories{};
  std::string axes{};  ///< Format::name of the program whose symmetry axes and habits it has, unless that is RELION.

  /// Whole lines. A value with a line break is left out.
  std::string as_comments() const;
};

Notes read_notes(const Source& table);
/// `text` without the lines of any notes.
std::string without_notes(std::string_view text);

}  // namespace recfourier::metadata
