#pragma once

// The syntax that Xmipp's and RELION's tables share. One threaded pass finds the blocks and counts their rows, so
// that a second can put every row straight into its place.

#include <cstdint>
#include <functional>
#include <initializer_list>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/source.hpp"
#include "metadata/star/record.hpp"

namespace recfourier::metadata {

/// Bytes that hold only rows of one block, blank lines and comments.
struct RowRun {
  std::uint64_t begin = 0;
  std::uint64_t end = 0;
  std::size_t first_line = 0;
  std::size_t first_row = 0;
  std::size_t row_count = 0;
};

struct Block {
  std::string name{};
  std::size_t line = 0;
  bool is_loop = false;
  std::vector<std::string> labels{};  ///< Without their underscore.
  std::vector<std::string> values{};  ///< The one row of a block that is not a loop.
  std::vector<RowRun> runs{};
  std::size_t row_count = 0;
  std::uint64_t begin = 0;  ///< The bytes of StarFile::text() from its first keyword to the end of its last line.
  std::uint64_t end = 0;

  /// The first of `names` that the block has, in any letter case. Throws Error if it has that label twice.
  Column find(std::initializer_list<std::string_view> names) const;
  Column find(std::string_view label) const { return find({label}); }
};

struct RowsRead {
  std::size_t long_rows = 0;  ///< With more fields than labels.
  std::size_t first_long_line = 0;
  bool decimal_commas = false;
};

class StarFile {
 public:
  /// Also takes Xmipp's old document files. Throws Error for what is not such text. Text that was made
  /// from a file may begin before that file's line 1.
  explicit StarFile(Source source, int threads = 1, std::size_t first_line = 1);

  const std::string& name() const { return source_.name(); }
  const Source& text() const { return source_; }
  const std::vector<Block>& blocks() const { return blocks_; }

  /// Visits every row, from up to `threads` workers at once. A row that cannot be split, or is too short, comes with
  /// its problem set and empty fields. Throws Error if the decimal separator is in doubt.
  RowsRead read_rows(const Block& block, int threads, const std::function<void(int worker, Record&)>& visit) const;

 private:
  Source source_;
  std::vector<Block> blocks_;
};

}  // namespace recfourier::metadata
