#include "metadata/copy/part.hpp"

#include <algorithm>
#include <utility>

#include "recfourier/core/error.hpp"
#include "recfourier/core/text.hpp"

namespace recfourier::metadata {
namespace {

Sheet sheet_of(const StarFile& file, const Block& block, std::size_t rows_before) {
  const auto visit_rows = [&file, &block](const Sheet::Visit& visit) {
    file.read_rows(block, 1, [&](int /*worker*/, Record& record) { visit(record); });
  };
  return {block.labels, visit_rows, &block, rows_before};
}

}  // namespace

int find_label(std::span<const std::string> labels, std::string_view label) {
  const auto found = std::ranges::find_if(labels, [label](const std::string& own) {
    return std::ranges::equal(own, label, {}, lower_letter, lower_letter);
  });
  return found == labels.end() ? -1 : static_cast<int>(found - labels.begin());
}

void refuse_changed_table(const HowRead& how) {
  throw Error(
      Subject::table,
      how.path + " has changed since it was read, so its rows cannot be copied: run again, and leave it as it is");
}

void Part::check_unchanged() const {
  if (file && file->text().stamp() != text_stamp) refuse_changed_table(*how);
}

Part open_part(const HowRead& how, std::size_t rows_before, bool with_optics) {
  Source source(how.path, how.options.memory_files);
  if (source.stamp() != how.stamp) refuse_changed_table(how);
  Part part{.how = &how, .rows_before = rows_before, .files = how.files};
  part.file = std::make_shared<const StarFile>(std::move(source), std::max(how.options.threads, 1));
  // Text that had to be decoded is in memory, and has a stamp of its own.
  part.text_stamp = part.file->text().stamp();
  if (Source(how.path, how.options.memory_files).stamp() != how.stamp) refuse_changed_table(how);
  for (const Block& block : part.file->blocks()) {
    if (std::ranges::binary_search(how.block_lines, block.line)) {
      part.particles.push_back(sheet_of(*part.file, block, rows_before));
      rows_before += block.row_count;
    } else if (with_optics && !part.optics && lower_case(block.name) == "optics" && block.row_count > 0) {
      part.optics = sheet_of(*part.file, block, 0);
    }
  }
  if (part.particles.size() != how.block_lines.size()) refuse_changed_table(how);
  return part;
}

}  // namespace recfourier::metadata
