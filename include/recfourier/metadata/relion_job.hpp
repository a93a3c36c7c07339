#pragma once

#include <optional>
#include <string>
#include <vector>

#include "recfourier/core/settings.hpp"

namespace recfourier::metadata {

struct ProjectionSet;

/// What a RELION job's folder, or one of its optimiser files, stands for when it is given as a table.
struct RelionJob {
  std::string particles;
  /// Empty unless the job is a refinement or a classification. The members below come from it and the files it names.
  std::string optimiser{};
  std::string symmetry{};  ///< In lower case. Empty if the file that states it is gone.
  bool is_helical = false;
  std::optional<Helix> helix{};  ///< As it was refined. Nothing if each class has its own, or its file is gone.
  bool phase_flipped = false;
  std::vector<std::string> notices{};
  std::vector<std::string> files{};  ///< All that were read.
};

/// Nothing if `name` is neither a folder nor an optimiser file. Throws Error if it has no particles with 3-D poses.
std::optional<RelionJob> find_relion_job(const std::string& name);

/// The jobs among the set's tables that have an optimiser file.
std::vector<RelionJob> refinements_of(const ProjectionSet& set);

}  // namespace recfourier::metadata
