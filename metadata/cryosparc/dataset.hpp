#pragma once

#include <array>
#include <cstdint>
#include <functional>
#include <string>
#include <string_view>
#include <utility>
#include <vector>

#include "metadata/cryosparc/cs_file.hpp"
#include "metadata/reading/set_builder.hpp"

namespace recfourier::metadata {

/// Some values of a column, in the main file (0) or the passthrough file (1).
struct Field {
  const CsColumn* column = nullptr;
  int file = 0;
  std::size_t first = 0;
  std::string name{};
  explicit operator bool() const { return column != nullptr; }
};

/// One particle's rows in the two files.
struct Joined {
  std::array<std::size_t, 2> rows{};
  std::string problem{};

  double real(const Field& field, double absent, std::size_t index = 0);
  /// A value that a person typed, without the noise of float32.
  double decimal(const Field& field);
  /// From a count that starts at 0. 0 if there is none.
  std::uint32_t ordinal(const Field& field);
};

/// The main file and its passthrough file, joined on uid. The main file's fields win.
class Dataset {
 public:
  Dataset(SetBuilder& builder, const Source& source, const std::function<bool(std::string_view field)>& is_wanted);

  const CsFile& file(int index) const { return files_[index]; }
  int file_count() const { return static_cast<int>(files_.size()); }

  std::vector<std::string> field_names() const;

  Joined join(std::size_t row) const;
  Field any(const std::string& name) const;
  /// `count` numbers. A field that has them for each class gives those of class `of_class`.
  Field numbers(const std::string& name, std::size_t count = 1, std::size_t of_class = 0) const;

 private:
  std::vector<CsFile> files_;
  std::array<const CsColumn*, 2> uids_{};
  std::vector<std::pair<std::uint64_t, std::size_t>> by_uid_;
};

}  // namespace recfourier::metadata
