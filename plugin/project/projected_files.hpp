#pragma once

#include <atomic>
#include <span>
#include <string>
#include <vector>

#include "recfourier/core/observer.hpp"
#include "recfourier/core/plan.hpp"
#include "recfourier/io/staged_file.hpp"
#include "recfourier/metadata/projection_set.hpp"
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
  /// Adds the noise to images from position `first` of a stack, and writes them. Several threads may call it at once.
  void write(std::size_t stack, std::size_t first, std::span<float> images);
  /// Tells of what is wrong with the images that were written.
  void remark(Observer& observer) const;
  /// Returns the files' names.
  std::vector<std::string> commit();

 private:
  const ProjectOptions& options_;
  const metadata::ProjectionSet& set_;
  PixelType type_;
  std::vector<std::vector<Particle>> stacks_;
  std::vector<io::StagedFile> files_;           ///< The stacks come first.
  std::atomic<bool> has_normal_pixel_ = false;  ///< One that is large enough for float16.
};

}  // namespace recfourier
