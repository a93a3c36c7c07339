#pragma once

// Which rows of a table are read: --select and --indices.

#include <cstddef>
#include <memory>
#include <optional>
#include <string>
#include <string_view>
#include <vector>

#include "recfourier/metadata/memory_files.hpp"

namespace recfourier::metadata {

/// Such as "rlnMaxValueProbDistribution>0.2" or "rlnClassNumber=1,3".
class Condition {
 public:
  /// Throws UsageError.
  explicit Condition(std::string text);

  const std::string& text() const { return text_; }
  const std::string& column() const { return column_; }
  /// True for <, <=, > and >=.
  bool needs_number() const { return relation_ != Relation::equal && relation_ != Relation::unequal; }
  bool has_numbers() const { return !numbers_.empty(); }
  /// Whether holds() still looks at the number of a cell.
  bool wants_number() const;

  /// For a cell with this text. `number` is its value, or NaN if it has none. Several threads may call it at once.
  bool holds(std::string_view cell, double number) const;
  /// For a column of float32, in which 0.1 is not the double 0.1.
  void round_to_float();
  /// Once it and its copies have seen every row: throws UsageError if it cannot have meant what it did.
  void check_use(const std::string& table) const;

 private:
  enum class Relation { equal, unequal, less, at_most, greater, at_least };
  struct Shared;
  bool is_listed(std::string_view cell, double number) const;

  std::string text_;
  std::string column_;
  Relation relation_ = Relation::equal;
  std::vector<double> numbers_;  ///< In rising order.
  std::shared_ptr<Shared> shared_;
};

/// Rows counted from 0, through all the tables of a run.
struct Indices {
  std::string file{};
  std::vector<bool> listed{};  ///< By row. It ends with the last that is listed, unless it is a mask.
  bool is_mask = false;        ///< The file has a true or false, or a 1 or 0, for every row.
  std::size_t repeats = 0;

  bool has(std::size_t row) const { return row < listed.size() && listed[row]; }
};

/// From text or from NumPy's .npy. Throws Error with the file and the place.
Indices read_indices(const std::string& path, const MemoryFiles& memory = {});

struct RowChoice {
  std::vector<Condition> conditions{};  ///< A row must meet them all,
  std::optional<Indices> indices{};     ///< and be among these.

  bool is_made() const { return !conditions.empty() || indices; }
};

}  // namespace recfourier::metadata
