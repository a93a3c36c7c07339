#pragma once

#include <cstdint>
#include <functional>
#include <optional>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/copy/part.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier::metadata {

/// What a column needs to mean in the copy what it meant in its own table. `cell` returns the new text or nothing.
struct Repair {
  std::string_view label;
  std::function<std::optional<std::string>(std::string_view old)> cell;
};

/// Writes one loop, from the rows of one or more sheets.
class SheetWriter {
 public:
  /// Appends the labels to `text`, which goes to `file` whenever it has grown large. All must outlive it.
  SheetWriter(io::StagedFile& file, std::string& text, bool is_xmipp, std::span<const std::string> labels,
              std::span<const NewColumn> columns, std::span<const std::string> dropped);

  /// Adds the rows for which `id_of` gives a TableRow::id, and returns their number.
  std::size_t add(const Sheet& sheet, const std::function<std::optional<std::uint32_t>(const Record&)>& id_of,
                  std::span<const Repair> repairs, bool decimal_commas);

 private:
  struct Output {
    int source = -1;                    ///< Among `labels_`,
    const NewColumn* column = nullptr;  ///< unless it is this.
  };
  void append_row(const TableRow& row, std::string_view line);

  io::StagedFile& file_;
  std::string& text_;
  char quote_;
  std::span<const std::string> labels_;
  std::vector<Output> outputs_;
};

}  // namespace recfourier::metadata
