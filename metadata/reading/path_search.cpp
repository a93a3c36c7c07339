#include "metadata/reading/path_search.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <filesystem>
#include <utility>

#include "metadata/reading/notes.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier::metadata {
namespace {

namespace fs = std::filesystem;

std::string join(const std::string& folder, std::string_view name) {
  return fmt::format("{}{}{}", folder, folder.ends_with('/') ? "" : "/", name);
}

}  // namespace

PathSearch::PathSearch(const std::string& table_path, std::string datadir) : datadir_(std::move(datadir)) {
  std::error_code error;
  if (fs::is_regular_file(table_path, error)) table_folders_ = read_notes(Source(table_path)).folders;
  // A table that is a link has two folders: the link's, then its own.
  const fs::path named = fs::absolute(table_path, error);
  for (fs::path folder : {named.parent_path().lexically_normal(), fs::canonical(named, error).parent_path()}) {
    if (!folder.has_filename()) folder = folder.parent_path();
    for (; !folder.empty(); folder = folder.parent_path()) {
      if (std::ranges::find(table_folders_, folder.string()) == table_folders_.end()) table_folders_.push_back(folder);
      if (!folder.has_relative_path()) break;
    }
  }
}

std::optional<PathSearch::Found> PathSearch::find(const std::string& name) const {
  const bool relative = !name.starts_with('/');
  if (relative && !datadir_.empty() && io::file_identity(join(datadir_, name))) return Found{join(datadir_, name)};

  const std::optional<io::FileIdentity> here = io::file_identity(name);
  for (std::size_t i = 0; relative && i < table_folders_.size(); ++i) {
    const std::string path = join(table_folders_[i], name);
    const std::optional<io::FileIdentity> there = io::file_identity(path);
    if (there && !here) return Found{path};
    if (there) return Found{name, false, there == here ? "" : path};
  }
  if (here) return Found{name};

  if (datadir_.empty()) return std::nullopt;
  for (std::size_t at = name.find_first_of("/\\"); at != std::string::npos; at = name.find_first_of("/\\", at + 1)) {
    const std::string path = join(datadir_, std::string_view(name).substr(at + 1));
    if (io::file_identity(path)) return Found{path, true};
  }
  return std::nullopt;
}

std::string PathSearch::not_found(const std::string& what, const std::string& name) const {
  std::string places = datadir_.empty() ? "" : fmt::format("{} (--datadir), ", datadir_);
  if (name.starts_with('/')) {
    places += "the folder that it names";
  } else {
    std::error_code error;
    const std::string here = fs::current_path(error);
    places += fmt::format("{} (the working directory)", here);
    for (const std::string& folder : table_folders_) {
      if (folder != here) places += ", " + folder;
    }
  }
  return fmt::format("cannot find the {} {}: looked in {}{}", what, name, places,
                     datadir_.empty() ? "; --datadir names another folder" : "");
}

}  // namespace recfourier::metadata
