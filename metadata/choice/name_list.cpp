#include "metadata/choice/name_list.hpp"

#include <fnmatch.h>

#include <algorithm>

namespace recfourier::metadata {
namespace {

constexpr std::size_t kLongestKey = 6;

std::uint64_t key_of(std::string_view letters) {
  std::uint64_t key = letters.size();
  for (const char c : letters) key = key << 8U | static_cast<unsigned char>(c);
  return key;
}

/// Its longest runs of plain letters, in pieces of up to kLongestKey. One empty piece if it has none.
std::vector<std::string_view> plain_pieces(std::string_view pattern) {
  pattern = pattern.substr(0, pattern.find_first_of("[\\"));
  for (std::size_t length = kLongestKey; length > 0; --length) {
    std::vector<std::string_view> pieces;
    for (std::size_t at = 0; at + length <= pattern.size(); ++at) {
      const std::string_view piece = pattern.substr(at, length);
      if (piece.find_first_of("*?") == std::string_view::npos) pieces.push_back(piece);
    }
    if (!pieces.empty()) return pieces;
  }
  return {""};
}

}  // namespace

NameList::NameList(std::span<const std::string> names) {
  for (const std::string& name : names) {
    if (name.find_first_of("*?") == std::string::npos) {
      words_.insert(name);
    } else {
      patterns_.push_back(name);
    }
  }
  std::unordered_map<std::string_view, std::size_t> uses;
  for (const std::string& pattern : patterns_) {
    for (const std::string_view piece : plain_pieces(pattern)) ++uses[piece];
  }
  for (std::uint32_t i = 0; i < patterns_.size(); ++i) {
    const std::string_view rarest =
        std::ranges::min(plain_pieces(patterns_[i]), {}, [&](std::string_view piece) { return uses[piece]; });
    patterns_by_key_[key_of(rarest)].push_back(i);
    if (std::ranges::count(key_lengths_, rarest.size()) == 0) key_lengths_.push_back(rarest.size());
  }
}

bool NameList::matches(std::uint32_t pattern, const std::string& text, std::size_t file_name) const {
  const char* wanted = patterns_[pattern].c_str();
  return fnmatch(wanted, text.c_str(), 0) == 0 || (file_name > 0 && fnmatch(wanted, text.c_str() + file_name, 0) == 0);
}

bool NameList::has(std::string_view text) const {
  const std::size_t file_name = text.find_last_of("/@") + 1;
  if (words_.contains(text) || words_.contains(text.substr(file_name))) return true;
  if (patterns_.empty()) return false;
  const std::string terminated(text);
  for (const std::size_t length : key_lengths_) {
    for (std::size_t at = 0; at + length <= text.size() && (length > 0 || at == 0); ++at) {
      const auto found = patterns_by_key_.find(key_of(text.substr(at, length)));
      if (found == patterns_by_key_.end()) continue;
      if (std::ranges::any_of(found->second, [&](std::uint32_t i) { return matches(i, terminated, file_name); }))
        return true;
    }
  }
  return false;
}

}  // namespace recfourier::metadata
