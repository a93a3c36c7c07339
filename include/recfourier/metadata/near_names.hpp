#pragma once

// Guessing what a misspelt name was meant to be.

#include <cstddef>
#include <span>
#include <string>
#include <string_view>

namespace recfourier::metadata {

/// Lower case, without dashes and underscores: what two spellings of one word share.
std::string letters(std::string_view text);

/// Levenshtein's.
std::size_t edit_distance(std::string_view a, std::string_view b);

/// "did you mean A or B?", or if none is near, "its columns are A, B, C".
std::string suggest_columns(std::string_view wanted, std::span<const std::string> columns);

}  // namespace recfourier::metadata
