#pragma once

// How a copy of a table still leads to the files that it names.

#include <map>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/copy/part.hpp"

namespace recfourier::metadata {

/// Whether the tables' relative names count from different folders, so that one table needs absolute ones.
bool have_different_roots(std::span<const Part> parts);

/// The folders from which the relative names count, but for those that a table at `path` leads to by itself.
std::vector<std::string> roots_to_note(std::span<const Part> parts, const std::string& path);

/// Gives a cell such as "7@a.mrcs" the absolute name of its file, if that is among `files`, which must outlive it.
class AbsoluteNames {
 public:
  explicit AbsoluteNames(std::span<const NamedFile> files);
  std::optional<std::string> operator()(std::string_view cell) const;

 private:
  std::map<std::string_view, std::string> by_cell_;
};

/// Empty stays empty.
std::string absolute_name(const std::string& path);

}  // namespace recfourier::metadata
