#pragma once

// The columns of one table that is made of several. It must give the map that they gave.

#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/copy/part.hpp"

namespace recfourier::metadata {

/// Whether it has the layout of RELION 3.1, in which the columns that another such table lacks can be filled or left
/// out.
bool has_plain_layout(const Part& part);
/// Whether RELION's tables can follow one another as they are, whatever their layout.
bool have_same_columns(std::span<const Part> parts);
/// Throws Error unless Xmipp's tables have the same columns for their images, pixel size and CTF.
void check_xmipp_columns_agree(std::span<const Part> parts);

/// The labels that all the sheets have, or that filler() knows. A notice names the others.
std::vector<std::string> joined_labels(std::span<const Sheet* const> sheets, std::vector<std::string>& notices);

/// What stands for a column in the rows of a sheet that lacks it.
struct Filler {
  std::string_view text{};
  int copied = -1;       ///< Or else this column of the sheet,
  bool is_half = false;  ///< which for a half only decides between 1 and 2.

  explicit operator bool() const { return !text.empty() || copied >= 0; }
  std::string_view cell(const Record& record) const;
};
Filler filler(const Sheet& sheet, std::string_view label);

}  // namespace recfourier::metadata
