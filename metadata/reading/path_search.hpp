#pragma once

#include <optional>
#include <string>
#include <vector>

namespace recfourier::metadata {

/// Finds the files that a table names: in --datadir, the working directory, the folders of its Notes, then its own
/// folder and that one's parents.
class PathSearch {
 public:
  PathSearch(const std::string& table_path, std::string datadir);

  struct Found {
    std::string path;
    /// Only the name's last components were found in --datadir, as after a move of the stacks.
    bool shortened = false;
    /// Another file of that name near the table, when the working directory's was taken.
    std::string rival{};
  };
  std::optional<Found> find(const std::string& name) const;
  /// "cannot find the stack NAME: looked in ...".
  std::string not_found(const std::string& what, const std::string& name) const;

 private:
  std::string datadir_;
  std::vector<std::string> table_folders_;
};

}  // namespace recfourier::metadata
