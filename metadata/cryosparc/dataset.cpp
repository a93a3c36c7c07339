#include "metadata/cryosparc/dataset.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>
#include <limits>

#include "recfourier/core/error.hpp"
#include "recfourier/io/headers.hpp"

namespace recfourier::metadata {

double Joined::real(const Field& field, double absent, std::size_t index) {
  if (!field) return absent;
  const double value = field.column->real(rows[field.file], field.first + index);
  if (std::abs(value) <= std::numeric_limits<float>::max()) return value;
  if (problem.empty()) problem = fmt::format("{} is {}, which is not a finite number", field.name, value);
  return absent;
}

double Joined::decimal(const Field& field) { return io::round_to_float_digits(real(field, 0)); }

std::uint32_t Joined::ordinal(const Field& field) {
  const double value = real(field, -1);
  return value >= 0 && value < 2e9 ? static_cast<std::uint32_t>(value) + 1 : 0;
}

Dataset::Dataset(SetBuilder& builder, const Source& source, const std::function<bool(std::string_view)>& is_wanted) {
  files_.emplace_back(source, is_wanted, builder.threads());
  if (builder.options.passthroughs.empty()) return;
  files_.emplace_back(Source(builder.options.passthroughs.front()), is_wanted, builder.threads());
  builder.set.input_files.push_back(builder.options.passthroughs.front());
  for (int i = 0; i < 2; ++i) {
    uids_[i] = files_[i].find("uid");
    if (uids_[i] == nullptr || !uids_[i]->is_number()) throw Error(files_[i].name() + " has no uid to join on");
  }
  by_uid_.resize(files_[1].row_count());
  for (std::size_t row = 0; row < by_uid_.size(); ++row) by_uid_[row] = {uids_[1]->bits(row), row};
  std::ranges::sort(by_uid_);
  const auto twice =
      std::ranges::adjacent_find(by_uid_, [](const auto& a, const auto& b) { return a.first == b.first; });
  if (twice != by_uid_.end()) throw Error(fmt::format("{} has the uid {} twice", files_[1].name(), twice->first));
  builder.set.conventions.push_back(fmt::format("joined with {} on uid", files_[1].name()));
}

std::vector<std::string> Dataset::field_names() const {
  std::vector<std::string> names;
  for (const CsFile& file : files_) names.insert(names.end(), file.field_names().begin(), file.field_names().end());
  return names;
}

Joined Dataset::join(std::size_t row) const {
  if (files_.size() == 1) return {{row, 0}};
  const std::uint64_t uid = uids_[0]->bits(row);
  const auto found = std::ranges::lower_bound(by_uid_, std::pair<std::uint64_t, std::size_t>{uid, 0});
  if (found != by_uid_.end() && found->first == uid) return {{row, found->second}};
  return {{}, fmt::format("its uid {} is not in {}", uid, files_[1].name())};
}

Field Dataset::any(const std::string& name) const {
  for (int index = 0; index < file_count(); ++index) {
    if (const CsColumn* column = files_[index].find(name)) return {column, index, 0, name};
  }
  return {};
}

Field Dataset::numbers(const std::string& name, std::size_t count, std::size_t of_class) const {
  Field field = any(name);
  if (!field) return field;
  if (field.column->values_per_row > count) field.first = of_class * count;
  if (!field.column->is_number() || field.column->values_per_row < field.first + count) {
    throw Error(fmt::format("{}: the field {} does not have its usual type", files_[field.file].name(), name));
  }
  return field;
}

}  // namespace recfourier::metadata
