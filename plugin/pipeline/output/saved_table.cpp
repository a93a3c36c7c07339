#include "plugin/pipeline/output/saved_table.hpp"

#include <fmt/core.h>

#include <algorithm>
#include <utility>
#include <vector>

#include "recfourier/core/error.hpp"
#include "recfourier/io/input_file.hpp"

namespace recfourier {
namespace {

metadata::TableLayout layout_for(const metadata::ProjectionSet& set, const std::string& path) {
  if (io::extension_of(path) == "star") return metadata::TableLayout::relion;
  if (metadata::copy_extension(set) == "xmd") return metadata::TableLayout::as_given;
  throw UsageError(
      fmt::format("--save_table {} needs Xmipp's tables, and for {} it must end in .star", path, set.table));
}

}  // namespace

SavedTable::SavedTable(const metadata::ProjectionSet& set, std::string path)
    : path_(std::move(path)), copy_(set, layout_for(set, path_)) {}

void SavedTable::remark(Observer& observer) const {
  for (const std::string& line : copy_.notices()) observer.notice(line);
}

io::StagedFile SavedTable::write(std::span<const Particle> particles, std::span<const std::uint32_t> left_out) const {
  std::vector<std::uint32_t> ids;
  for (const Particle& particle : particles) {
    if (!std::ranges::binary_search(left_out, particle.id)) ids.push_back(particle.id);
  }
  io::StagedFile file = Error::about(Subject::output_file, [&] { return io::StagedFile(path_); });
  copy_.write(file, ids);
  return file;
}

}  // namespace recfourier
