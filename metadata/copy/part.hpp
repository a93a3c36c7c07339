#pragma once

// One of a set's tables, as labels and rows of text.

#include <cstddef>
#include <functional>
#include <memory>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/how_read.hpp"
#include "metadata/star/star_file.hpp"

namespace recfourier::metadata {

/// The position of a label in any letter case, or -1.
int find_label(std::span<const std::string> labels, std::string_view label);

/// A block of a file, or a loop that is made from a set's values.
struct Sheet {
  /// Record::row counts from 0 in the sheet, and only the fields and their whole line are set besides.
  using Visit = std::function<void(const Record&)>;

  std::vector<std::string> labels;
  std::function<void(const Visit&)> visit_rows;  ///< In their order.
  const Block* block = nullptr;                  ///< Null if it is made.
  std::size_t rows_before = 0;                   ///< Among the set's rows, for a sheet of particles.

  bool has(std::string_view label) const { return find_label(labels, label) >= 0; }
};

struct Part {
  const HowRead* how = nullptr;
  std::size_t rows_before = 0;
  std::shared_ptr<const StarFile> file{};  ///< Null if the sheets are made.
  Source::Stamp text_stamp{};
  std::vector<Sheet> particles{};
  std::optional<Sheet> optics{};
  std::vector<NamedFile> files{};  ///< As the sheets name them.

  /// Throws Error if the file was written to since it was opened.
  void check_unchanged() const;
};

/// Xmipp's or RELION's table as it is. Throws Error if it is not the one that was read.
Part open_part(const HowRead& how, std::size_t rows_before, bool with_optics);
/// Any table of single particles, read again and given the layout of RELION 3.1.
Part convert_part(const HowRead& how, std::size_t rows_before, std::vector<std::string>& notices);

[[noreturn]] void refuse_changed_table(const HowRead& how);

}  // namespace recfourier::metadata
