#include "metadata/reading/notes.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <array>
#include <utility>

namespace recfourier::metadata {
namespace {

constexpr std::string_view kMark = "# recfourier ";
constexpr std::string_view kFolder = "folder";
constexpr std::array<std::pair<std::string_view, std::string Notes::*>, 3> kSingleNotes{
    {{"tomograms", &Notes::tomograms}, {"trajectories", &Notes::trajectories}, {"axes", &Notes::axes}}};

/// With its LF, if it has one.
std::string_view take_line(std::string_view& text) {
  const std::string_view line = text.substr(0, std::min(text.find('\n'), text.size() - 1) + 1);
  text.remove_prefix(line.size());
  return line;
}

}  // namespace

std::string Notes::as_comments() const {
  std::string text;
  const auto add = [&](std::string_view key, const std::string& value) {
    if (value.empty() || value.find_first_of("\r\n") != std::string::npos) return;
    text += fmt::format("{}{}: {}\n", kMark, key, value);
  };
  for (const auto& [key, member] : kSingleNotes) add(key, this->*member);
  for (const std::string& folder : folders) add(kFolder, folder);
  return text;
}

Notes read_notes(const Source& table) {
  constexpr std::size_t kHeadBytes = 1 << 16;
  const std::string head = Source(table.name(), table.excerpt(0, kHeadBytes)).as_text().excerpt(0, kHeadBytes);
  Notes notes;
  for (std::string_view rest = head; !rest.empty();) {
    std::string_view line = take_line(rest);
    if (!line.starts_with(kMark) || !line.ends_with('\n')) continue;
    line = line.substr(kMark.size(), line.find_last_not_of(" \t\r\n") + 1 - kMark.size());
    const std::size_t colon = line.find(": ");
    if (colon == std::string_view::npos) continue;
    if (line.substr(0, colon) == kFolder) notes.folders.emplace_back(line.substr(colon + 2));
    for (const auto& [key, member] : kSingleNotes) {
      if (line.substr(0, colon) == key) notes.*member = line.substr(colon + 2);
    }
  }
  return notes;
}

std::string without_notes(std::string_view text) {
  std::string kept;
  while (!text.empty()) {
    if (const std::string_view line = take_line(text); !line.starts_with(kMark)) kept += line;
  }
  return kept;
}

}  // namespace recfourier::metadata
