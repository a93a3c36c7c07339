#pragma once

#include <memory>
#include <span>
#include <string>
#include <vector>

#include "plugin/project/stack_files.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/plugin/project.hpp"

namespace recfourier {

/// What the project command writes: a stack for each box, and their table. The arguments must outlive it.
class ProjectedFiles {
 public:
  /// Writes the table and claims the stacks' room. Throws Error if a file would replace one of `inputs`.
  ProjectedFiles(const ProjectOptions& options, const metadata::ProjectionSet& set, const Plan& plan,
                 std::span<const std::string> inputs);

  /// The particles of each stack, in its order.
  const std::vector<std::vector<Particle>>& stacks() const { return stacks_; }
  /// Adds the noise to the images of the first of these particles, and writes them. Several threads may call it at
  /// once.
  void write(std::span<const Particle> particles, std::span<float> images);
  void remark(Observer& observer) const { images_->remark(observer); }
  /// Returns the files' names.
  std::vector<std::string> commit() { return images_->commit(std::move(tables_)); }

 private:
  const ProjectOptions& options_;
  const metadata::ProjectionSet& set_;
  std::vector<std::vector<Particle>> stacks_;
  std::unique_ptr<StackFiles> images_;
  std::vector<io::StagedFile> tables_;
};

}  // namespace recfourier
