#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plugin/pipeline/input/table_source.hpp"
#include "plugin/project/stack_files.hpp"
#include "plugin/subtract/geometry.hpp"
#include "plugin/subtract/region.hpp"
#include "recfourier/metadata/table_copy.hpp"

namespace recfourier {

/// PREFIX.star, and for a tomography project its optimisation set. Throws Error if one would replace an input.
std::vector<io::StagedFile> stage_tables(const std::string& prefix, const metadata::TableCopy& table,
                                         std::span<const std::string> inputs);

/// What a subtraction writes. The arguments must outlive it.
class SubtractedFiles {
 public:
  /// Claims the stacks' room. Throws Error if a file would replace an input.
  SubtractedFiles(const SubtractOptions& options, const TableSource& source, const metadata::TableCopy& table,
                  const Geometry& geometry, const Region& region);

  StackFiles& stacks() { return *stacks_; }
  /// `scales` go by Particle::id.
  void write_table(std::span<const float> scales);
  /// Returns the files' names.
  std::vector<std::string> commit() { return stacks_->commit(std::move(others_)); }

 private:
  const TableSource& source_;
  const metadata::TableCopy& table_;
  const Geometry& geometry_;
  std::unique_ptr<StackFiles> stacks_;
  std::vector<io::StagedFile> others_;  ///< The table comes first.
};

}  // namespace recfourier
