#pragma once

#include <cstdint>
#include <functional>
#include <span>
#include <string>
#include <string_view>
#include <unordered_map>
#include <unordered_set>
#include <vector>

namespace recfourier::metadata {

/// Words, and patterns with * or ?. A long list is about as quick to search as a short one.
class NameList {
 public:
  explicit NameList(std::span<const std::string> names);

  /// Whether it lists the text, or the name of the file that the text names, without its folder or image number.
  bool has(std::string_view text) const;

 private:
  struct Hash : std::hash<std::string_view> {
    using is_transparent = void;
  };
  bool matches(std::uint32_t pattern, const std::string& text, std::size_t file_name) const;

  std::unordered_set<std::string, Hash, std::equal_to<>> words_;
  std::vector<std::string> patterns_;
  /// Each pattern stands under a few letters that all its matches hold, and that few other patterns have.
  std::unordered_map<std::uint64_t, std::vector<std::uint32_t>> patterns_by_key_;
  std::vector<std::size_t> key_lengths_;
};

}  // namespace recfourier::metadata
