#include "metadata/choice/row_test.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <cmath>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"
#include "recfourier/metadata/near_names.hpp"

namespace recfourier::metadata {
namespace {

[[noreturn]] void refuse(const std::string& table, const Condition& condition, std::string_view reason) {
  throw Error(fmt::format("--select {}: {} {}", quote(condition.text()), table, reason));
}

[[noreturn]] void unknown_column(const std::string& table, const Condition& condition,
                                 std::span<const std::string> columns) {
  refuse(table, condition,
         fmt::format("has no column {}; {}", condition.column(), suggest_columns(condition.column(), columns)));
}

bool meets(const Condition& condition, Record& record, const Column& column) {
  const double number = condition.wants_number() ? record.real(column, NAN, condition.needs_number()) : NAN;
  return condition.holds(record.text(column), number);
}

/// Every condition sees every row, or Condition::check_use() could not judge it.
template <class Tests, class Passes>
bool all_tried(const Tests& tests, const Passes& passes) {
  return std::ranges::count_if(tests, passes) == std::ssize(tests);
}

/// "alignments3D/shift[1]" names one value of that field.
std::string field_of(const Condition& condition) { return condition.column().substr(0, condition.column().find('[')); }

}  // namespace

BlockTest::BlockTest(std::span<const Condition> conditions, const StarFile& file, const Block& block) {
  const auto optics = std::ranges::find_if(
      file.blocks(), [](const Block& other) { return lower_case(other.name) == "optics" && other.row_count > 0; });
  const bool has_optics = optics != file.blocks().end();
  for (const Condition& condition : conditions) {
    Test& test = tests_.emplace_back(Test{&condition, block.find(condition.column()), {}});
    if (test.column) continue;
    const Column of_group = has_optics ? optics->find(condition.column()) : Column{};
    if (!of_group) {
      std::vector<std::string> labels = block.labels;
      if (has_optics) labels.insert(labels.end(), optics->labels.begin(), optics->labels.end());
      unknown_column(file.name(), condition, labels);
    }
    test.column = block.find("rlnOpticsGroup");
    file.read_rows(*optics, 1, [&](int /*worker*/, Record& record) {
      const double group = record.real(optics->find("rlnOpticsGroup"), static_cast<double>(record.row + 1));
      test.by_group[group] = meets(condition, record, of_group);
      if (!record.problem.empty())
        throw Error(fmt::format("{}, line {}: {}", file.name(), record.line, record.problem));
    });
  }
}

bool BlockTest::passes(Record& record) const {
  return all_tried(tests_, [&](const Test& test) {
    if (test.by_group.empty()) return meets(*test.condition, record, test.column);
    if (!test.column && test.by_group.size() == 1) return test.by_group.begin()->second;
    // The reader refuses a row whose group is not known.
    const auto found = test.by_group.find(record.real(test.column, -1));
    return found == test.by_group.end() || found->second;
  });
}

bool DatasetTest::needs(std::span<const Condition> conditions, std::string_view field) {
  return std::ranges::any_of(conditions, [&](const Condition& condition) { return field_of(condition) == field; });
}

DatasetTest::DatasetTest(std::span<const Condition> conditions, const Dataset& data) : data_(data) {
  const std::string& table = data.file(0).name();
  for (const Condition& condition : conditions) {
    Test& test = tests_.emplace_back(Test{condition, data.any(field_of(condition))});
    if (!test.field) unknown_column(table, condition, data.field_names());
    const CsColumn& column = *test.field.column;
    if (!column.is_number() && (!column.is_text() || condition.needs_number())) {
      refuse(table, condition, fmt::format("has no numbers in {}", test.field.name));
    }
    if (column.kind == 'f' && column.value_bytes == sizeof(float)) test.condition.round_to_float();
    if (column.values_per_row == 1 && condition.column() == test.field.name) continue;
    const auto spelling = [&](std::size_t index) { return fmt::format("{}[{}]", test.field.name, index); };
    std::size_t& index = test.field.first;
    while (index < column.values_per_row && spelling(index) != condition.column()) ++index;
    if (index == column.values_per_row) {
      refuse(table, condition, fmt::format("has {} to {}: name one of them", spelling(0), spelling(index - 1)));
    }
  }
}

bool DatasetTest::passes(Joined& joined, std::string& buffer) const {
  return all_tried(tests_, [&](const Test& test) {
    const CsColumn& column = *test.field.column;
    const std::size_t row = joined.rows[test.field.file];
    if (column.is_text()) {
      const std::string_view text = data_.file(test.field.file).text(column, row, buffer);
      return test.condition.holds(text, test.condition.wants_number() ? parse_real(text).value_or(NAN) : NAN);
    }
    const double number = joined.real(test.field, 0);
    // A uid has more digits than a double.
    const bool is_long = column.kind != 'f' && number >= 0x1p53;
    return test.condition.holds(is_long ? std::to_string(column.bits(row, test.field.first)) : "", number);
  });
}

}  // namespace recfourier::metadata
