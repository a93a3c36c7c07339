#include "metadata/copy/places.hpp"

#include <filesystem>
#include <map>

namespace recfourier::metadata {
namespace {

namespace fs = std::filesystem;

/// A file for each folder from which a name counts. One that --datadir found by the end of its name has no such folder.
std::map<std::string, const NamedFile*> roots_of(std::span<const Part> parts) {
  std::map<std::string, const NamedFile*> as_spelled;
  for (const Part& part : parts) {
    for (const NamedFile& file : part.files) {
      if (file.name.starts_with('/') || (file.path != file.name && !file.path.ends_with("/" + file.name))) continue;
      as_spelled.try_emplace(file.path.substr(0, file.path.size() - file.name.size()) + ".", &file);
    }
  }
  std::map<std::string, const NamedFile*> roots;
  for (const auto& [folder, file] : as_spelled) {
    std::error_code error;
    const fs::path real = fs::canonical(folder, error);
    if (!error) roots.try_emplace(real, file);
  }
  return roots;
}

bool leads_to(const std::string& table, const NamedFile& file) {
  for (fs::path folder = fs::path(absolute_name(table)).parent_path().lexically_normal();;
       folder = folder.parent_path()) {
    if (const auto found = io::file_identity(folder / file.name)) return found == io::file_identity(file.path);
    if (!folder.has_relative_path()) return false;
  }
}

}  // namespace

bool have_different_roots(std::span<const Part> parts) { return parts.size() > 1 && roots_of(parts).size() > 1; }

std::vector<std::string> roots_to_note(std::span<const Part> parts, const std::string& path) {
  std::vector<std::string> folders;
  for (const auto& [folder, file] : roots_of(parts)) {
    if (!leads_to(path, *file)) folders.push_back(folder);
  }
  return folders;
}

AbsoluteNames::AbsoluteNames(std::span<const NamedFile> files) {
  for (const NamedFile& file : files) {
    std::string& cell = by_cell_[file.cell] = file.cell;
    cell.replace(cell.rfind(file.name), file.name.size(), absolute_name(file.path));
  }
}

std::optional<std::string> AbsoluteNames::operator()(std::string_view cell) const {
  for (const std::size_t start : {std::size_t{0}, cell.find_first_of("@,") + 1}) {
    const auto found = by_cell_.find(cell.substr(start));
    if (found != by_cell_.end()) return std::string(cell.substr(0, start)) + found->second;
  }
  return std::nullopt;
}

std::string absolute_name(const std::string& path) {
  std::error_code error;
  return path.empty() ? path : fs::absolute(path, error).string();
}

}  // namespace recfourier::metadata
