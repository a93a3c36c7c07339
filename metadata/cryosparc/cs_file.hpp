#pragma once

#include <cstddef>
#include <cstdint>
#include <functional>
#include <map>
#include <string>
#include <string_view>
#include <vector>

#include "metadata/reading/source.hpp"
#include "recfourier/core/host_array.hpp"

namespace recfourier::metadata {

/// One field of a cryoSPARC dataset, for all of its rows.
struct CsColumn {
  char kind = 'f';  ///< NumPy's letter. 'O' is an offset into the file's strings.
  bool swapped = false;
  std::size_t value_bytes = 0;
  std::size_t values_per_row = 1;
  HostArray<char> bytes{};

  std::size_t row_bytes() const { return value_bytes * values_per_row; }
  std::string_view stored(std::size_t row) const { return {bytes.data() + row * row_bytes(), row_bytes()}; }
  bool is_number() const;
  bool is_text() const { return kind == 'S' || kind == 'U' || (kind == 'O' && value_bytes == 8); }
  /// A value's bits, which keep all 64 of a uid.
  std::uint64_t bits(std::size_t row, std::size_t index = 0) const;
  double real(std::size_t row, std::size_t index = 0) const;
};

/// The wanted fields of a .cs file, in either container: NumPy's .npy, or cryoSPARC's compressed columns.
class CsFile {
 public:
  static bool recognizes(const Source& source);
  /// Throws Error if the file is damaged, before allocating for sizes that it cannot hold.
  CsFile(const Source& source, const std::function<bool(std::string_view field)>& wanted, int threads);

  const std::string& name() const { return name_; }
  std::size_t row_count() const { return row_count_; }
  /// Of all its fields, wanted or not.
  const std::vector<std::string>& field_names() const { return field_names_; }
  /// Null if it is absent.
  const CsColumn* find(const std::string& field) const;
  /// A string of a column that is_text(). It may lie in `buffer`.
  std::string_view text(const CsColumn& column, std::size_t row, std::string& buffer) const;

 private:
  void read_npy(const Source& source, const std::function<bool(std::string_view)>& wanted, int threads);
  void read_csdat(const Source& source, const std::function<bool(std::string_view)>& wanted);

  std::string name_;
  std::size_t row_count_ = 0;
  std::vector<std::string> field_names_;
  std::map<std::string, CsColumn> columns_;
  std::string strings_;
};

/// An .npy file that is a plain list of numbers, as a column with one in each row. Throws Error for any other.
CsColumn read_npy_numbers(const Source& source);

}  // namespace recfourier::metadata
