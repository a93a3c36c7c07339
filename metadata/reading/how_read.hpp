#pragma once

#include <cstddef>
#include <optional>
#include <string>
#include <vector>

#include "metadata/reading/source.hpp"
#include "recfourier/metadata/projection_set.hpp"
#include "recfourier/metadata/relion_job.hpp"

namespace recfourier::metadata {

/// A file that a table names, and where it was found.
struct NamedFile {
  std::string cell;  ///< As the table has it, after any image number.
  std::string name;  ///< The part of that which names the file.
  std::string path;
};

/// What it takes to write one table back, besides the set's rows.
struct HowRead {
  std::string path;  ///< Of a tomography project, that of its particles.
  Source::Stamp stamp;
  std::string block_pattern;
  ReadOptions options;

  std::vector<std::size_t> block_lines{};  ///< Of the blocks whose rows were read.
  bool decimal_commas = false;
  bool names_micrographs = false;
  bool has_tilts = false;
  bool particles_are_light = false;  ///< By take_particles_as_light().
  std::vector<NamedFile> files{};
  std::optional<RelionJob> job{};  ///< If that is what the user named.

  // Of a tomography project.
  std::string tomograms{};
  std::string trajectories{};
  /// By row, if the trajectories go by the rows' order: the names that find them in any order.
  std::vector<std::string> particle_names{};
};

}  // namespace recfourier::metadata
