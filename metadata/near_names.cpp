#include "recfourier/metadata/near_names.hpp"

#include <fmt/format.h>
#include <fmt/ranges.h>

#include <algorithm>
#include <numeric>
#include <set>
#include <utility>
#include <vector>

namespace recfourier::metadata {

std::string letters(std::string_view text) {
  std::string kept;
  for (const char c : text) {
    if (c != '-' && c != '_') kept += c >= 'A' && c <= 'Z' ? static_cast<char>(c - 'A' + 'a') : c;
  }
  return kept;
}

std::size_t edit_distance(std::string_view a, std::string_view b) {
  std::vector<std::size_t> row(b.size() + 1);
  std::iota(row.begin(), row.end(), 0);
  for (const char letter : a) {
    std::size_t diagonal = row[0]++;
    for (std::size_t j = 1; j < row.size(); ++j) {
      const std::size_t best = std::min({row[j] + 1, row[j - 1] + 1, diagonal + (letter == b[j - 1] ? 0 : 1)});
      diagonal = std::exchange(row[j], best);
    }
  }
  return row.back();
}

std::string suggest_columns(std::string_view wanted, std::span<const std::string> columns) {
  constexpr std::size_t kMostNear = 4;
  constexpr std::size_t kMostListed = 60;
  const std::string word = letters(wanted);
  std::set<std::pair<std::size_t, std::string>> near;
  for (const std::string& column : columns) {
    const std::string known = letters(column);
    const std::size_t distance = edit_distance(word, known);
    if (distance <= word.size() / 4 + 1 || (word.size() >= 3 && known.find(word) != std::string::npos)) {
      near.emplace(distance, column);
    }
  }
  if (near.empty()) {
    return fmt::format("its columns are {}{}", fmt::join(columns.first(std::min(columns.size(), kMostListed)), ", "),
                       columns.size() > kMostListed ? ", ..." : "");
  }
  std::vector<std::string_view> names;
  names.reserve(near.size());
  for (const auto& entry : near) names.emplace_back(entry.second);
  names.resize(std::min(names.size(), kMostNear));
  return fmt::format("did you mean {}?", fmt::join(names, " or "));
}

}  // namespace recfourier::metadata
