#pragma once

// The user's own table, written back with some of its rows and with further columns.

#include <cstdint>
#include <functional>
#include <memory>
#include <span>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/io/staged_file.hpp"
#include "recfourier/metadata/projection_set.hpp"

namespace recfourier::metadata {

/// A row as it would be written without any change.
struct TableRow {
  /// Its Particle::id, which of a particle's tilts is the first that was given. In the optics block, that of the first
  /// row of the group that is written.
  std::uint32_t id = 0;
  std::span<const std::string> labels;
  std::span<const std::string_view> cells;  ///< Without their quotes.

  /// Empty if there is no such column.
  std::string_view cell(std::string_view label) const;
};

/// It takes the place of the column with its label, or else comes last. A cell gets quotes if it needs them.
struct NewColumn {
  std::string label;
  std::function<std::string(const TableRow&)> cell;
};

struct TableChanges {
  std::vector<NewColumn> columns{};
  std::vector<std::string> dropped{};  ///< Labels of the particles' block. They need not be there.
  /// For the optics block, if there is one. It then loses the groups of which no row is written.
  std::vector<NewColumn> optics{};
};

enum class TableLayout {
  as_given,  ///< Xmipp's and RELION's tables stay as they are. Others, and a mixture, get the layout of RELION 3.1.
  relion     ///< Xmipp's get that layout too.
};

/// Cells are copied as text from the files, which stay open and are read again a piece at a time. So they hold what
/// the user's table does, whatever options the set was read with. The names of the images stay as they are, and a
/// comment tells this program where they and a project's tomograms are, if the new table's folder does not.
class TableCopy {
 public:
  /// Make it before the long work. It throws Error if a table has changed since it was read, or if the tables cannot be
  /// written as one. The set must outlive it, but need no longer have its particles.
  explicit TableCopy(const ProjectionSet& set, TableLayout layout = TableLayout::as_given);
  TableCopy(TableCopy&&) noexcept;
  ~TableCopy();

  /// "xmd" or "star".
  std::string_view extension() const;
  /// Whether the particles' block will have it before any change, in any letter case.
  bool has_column(std::string_view label) const;
  /// What the new table cannot hold.
  const std::vector<std::string>& notices() const;
  /// The table of a tomography project's tomograms. Empty for any other.
  const std::string& tomograms() const;

  /// Shows the rows of these Particle::ids once each, with their own table's columns and cells.
  void visit(std::span<const std::uint32_t> ids, const std::function<void(const TableRow&)>& visitor) const;
  /// Writes the rows of these Particle::ids once each, in the table's order, and returns their number. The caller
  /// commits the file. Throws Error if a table was written to in the meantime.
  std::size_t write(io::StagedFile& file, std::span<const std::uint32_t> ids, const TableChanges& changes = {}) const;

 private:
  struct State;
  std::unique_ptr<const State> state_;
};

/// TableCopy::extension() for TableLayout::as_given, without opening anything.
std::string_view copy_extension(const ProjectionSet& set);

}  // namespace recfourier::metadata
